//! The start of a checked block, which compares the program's code with what was translated.

use arrayvec::ArrayVec;

use super::assembler::{Assembler, Gpr, NOT_EQUAL, Site};
use super::instruction::{Instruction, MAX_LENGTH};
use super::layout::Layout;
use super::limits::MAX_INSTRUCTIONS;
use super::program::PAGE_BYTES;

/// Saves the flags and compares. After it they may be clobbered, until [`finish`].
///
/// Returns the branch that is taken if the code has changed, or its pages may have. Its target must [`finish`] too.
pub(crate) fn begin<const ROOM: usize>(
    code: &mut Assembler<'_, ROOM>,
    layout: &Layout,
    instructions: &[Instruction],
) -> Site {
    let start = instructions.first().map_or(0, |first| first.address);
    let mut source = ArrayVec::<u8, { MAX_LENGTH * MAX_INSTRUCTIONS }>::new();
    source.extend(instructions.iter().flat_map(Instruction::bytes).copied());

    code.store(layout.saved_other, Gpr::RAX);
    code.store(layout.saved_r11, Gpr::R11);
    code.bytes(&[0x9f, 0x0f, 0x90, 0xc0]); // lahf; seto al
    code.load_constant(Gpr::R11, start);
    // Shorter code may have taken the place of this, with nothing mapped after it. So each page is
    // read only once the one before has matched.
    let in_first_page = source.len().min((PAGE_BYTES - start % PAGE_BYTES) as usize);
    let mut mismatches = ArrayVec::<Site, { MAX_LENGTH * MAX_INSTRUCTIONS / 4 + 8 }>::new();
    code.compare(layout.mappings_in_doubt, 0);
    mismatches.push(code.jump_later_if(NOT_EQUAL));
    for part in [0..in_first_page, in_first_page..source.len()] {
        let width = if part.len() < 4 { 1 } else { 4 };
        for offset in part.clone().step_by(width) {
            // The last comparison overlaps the one before it.
            let offset = offset.min(part.end - width);
            let opcode = if width == 1 { 0x80 } else { 0x81 };
            match i8::try_from(offset) {
                // cmp [r11 + offset], source
                Ok(small) => code.bytes(&[0x41, opcode, 0x7b, small.cast_unsigned()]),
                Err(_) => {
                    code.bytes(&[0x41, opcode, 0xbb]);
                    code.bytes(&(offset as u32).to_le_bytes());
                }
            }
            code.bytes(&source[offset..offset + width]);
            mismatches.push(code.jump_later_if(NOT_EQUAL));
        }
    }
    let last = mismatches.pop().unwrap_or(Site(code.here()));
    for mismatch in mismatches {
        code.link(mismatch, last.conditional_jump());
    }
    last
}

pub(crate) fn finish<const ROOM: usize>(code: &mut Assembler<'_, ROOM>, layout: &Layout) {
    code.bytes(&[0x04, 0x7f, 0x9e]); // add al, 127, which sets OF if al is 1; sahf
    code.load(Gpr::RAX, layout.saved_other);
    code.load(Gpr::R11, layout.saved_r11);
}
