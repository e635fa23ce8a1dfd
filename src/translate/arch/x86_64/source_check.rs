//! The start of a checked block, which compares the program's code with what was translated.

use arrayvec::ArrayVec;

use super::assembler::Operand::Based;
use super::assembler::{Assembler, NOT_EQUAL, Site};
use super::registers::{Gpr, Saved};
use crate::translate::layout::Slot;

/// Saves the flags and compares. After it they may be clobbered, until [`finish`].
///
/// Returns the branch that is taken if the code has changed, or its pages may have. Its target must [`finish`] too.
pub(super) fn begin<const N: usize>(
    code: &mut Assembler,
    start: u64,
    source: &ArrayVec<u8, N>,
) -> Site {
    code.store(Saved::Borrowed, Gpr::RAX);
    code.lahf();
    code.seto_al();
    code.mov_constant(Gpr::R11, start);
    code.compare(Slot::MappingsInDoubt, &[0]);
    let mut last = code.jump_later_if(NOT_EQUAL);
    let mut earlier = ArrayVec::<Site, N>::new();
    let mut offset = 0;
    while offset < source.len() {
        // Each load is aligned, as the program may have set the alignment-check flag. So none reaches
        // into a page before all of the one before it has matched, and that page may be unmapped.
        let fits = |width: &usize| {
            offset + width <= source.len() && (start as usize + offset).is_multiple_of(*width)
        };
        let width = [4, 2].into_iter().find(fits).unwrap_or(1);
        code.compare(Based(Gpr::R11, offset as i32), &source[offset..][..width]);
        earlier.push(std::mem::replace(&mut last, code.jump_later_if(NOT_EQUAL)));
        offset += width;
    }
    // The last `jne` passes a mismatch on, since the flags are still the same.
    for mismatch in earlier {
        code.link(mismatch, last.conditional_jump());
    }
    last
}

/// Returns a branch that is taken once in many runs of checked code. Its target must [`finish`] too.
pub(super) fn sample(code: &mut Assembler) -> Site {
    const NEGATIVE: u8 = 8;
    code.add_to(Slot::ChecksUntilSample.into(), -1);
    code.jump_later_if(NEGATIVE)
}

pub(super) fn finish(code: &mut Assembler) {
    // The addition overflows if `seto` gave 1.
    code.add_to_al(127);
    code.sahf();
    code.mov(Gpr::RAX, Saved::Borrowed);
    code.mov(Gpr::R11, Saved::R11);
}
