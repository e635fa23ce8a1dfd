//! The copies of single instructions, and the additions that go between them.

use super::assembler::{Assembler, Gpr, Site, displacement};
use super::fragment::Refusal;
use super::instruction::{Flow, Instruction, Overwrites, Purpose};
use super::layout::Layout;

/// Where in a block its addition goes, from the cheapest to the dearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// Just before this instruction of the block, which overwrites the flags or a register.
    Before(usize),
    /// In the look-up of the block's indirect branch, which has registers to spare.
    InLookup,
    /// At the start, with a register that is restored afterwards.
    WithSavedRegister,
}

impl Place {
    /// The cheapest place, and how many instructions an addition takes there.
    pub fn cheapest(block: &[Instruction]) -> (Self, u8) {
        let overwritten = || block.iter().map(|instruction| instruction.overwrites);
        if let Some(at) = overwritten().position(|what| what == Overwrites::Flags) {
            (Self::Before(at), 1)
        } else if let Some(at) = overwritten().position(|what| what != Overwrites::Nothing) {
            (Self::Before(at), 3)
        } else if matches!(
            block.last().map(|last| last.flow),
            Some(Flow::IndirectJump | Flow::IndirectCall | Flow::Return { .. })
        ) {
            (Self::InLookup, 3)
        } else {
            (Self::WithSavedRegister, 5)
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Addition {
    pub slot: u64,
    pub amount: i32,
}

/// Changes nothing else but what is `spare`.
pub(crate) fn add<const ROOM: usize>(
    code: &mut Assembler<'_, ROOM>,
    layout: &Layout,
    additions: &[Addition],
    spare: Overwrites,
) {
    match spare {
        Overwrites::Flags => additions
            .iter()
            .for_each(|it| code.add_to(it.slot, it.amount)),
        Overwrites::Register(register) => {
            for &Addition { slot, amount } in additions {
                code.load(register, slot);
                code.offset(register, amount);
                code.store(slot, register);
            }
        }
        Overwrites::Nothing => {
            code.store(layout.saved_r11, Gpr::R11);
            add(code, layout, additions, Overwrites::Register(Gpr::R11));
            code.load(Gpr::R11, layout.saved_r11);
        }
    }
}

/// Copies an instruction so that a RIP-relative operand still means the same address. Returns the
/// register that this borrows, whose value is in `saved_other` meanwhile.
#[inline]
pub(crate) fn relocate<const ROOM: usize>(
    code: &mut Assembler<'_, ROOM>,
    layout: &Layout,
    instruction: &Instruction,
) -> Result<Option<Gpr>, Refusal> {
    let bytes = instruction.bytes();
    let Some(operand) = instruction.rip_operand else {
        code.first_bytes(instruction.padded_bytes(), bytes.len());
        return Ok(None);
    };
    if code.reaches(operand.target) && !operand.is_narrow {
        let (before, rest) = bytes.split_at(operand.displacement_at.into());
        let last_four = code.here() + bytes.len() as u64 - 4;
        code.bytes(before);
        code.bytes(&displacement(last_four, operand.target));
        code.bytes(&rest[4..]);
    } else if let Purpose::Address(destination) = operand.purpose {
        code.load_constant(destination, operand.target);
    } else if let Purpose::Load(destination) = operand.purpose {
        code.load_constant(destination, operand.target);
        code.dereference(destination);
    } else {
        let (based, base) = instruction
            .based_on_spare_register(operand)
            .ok_or(Refusal::Untranslatable)?;
        code.store(layout.saved_other, base);
        code.load_constant(base, operand.target);
        code.bytes(based.bytes());
        code.load(base, layout.saved_other);
        return Ok(Some(base));
    }
    Ok(None)
}

/// Puts the target of an indirect branch or a return in `r11`, which must have been saved.
pub(crate) fn load_target<const ROOM: usize>(
    code: &mut Assembler<'_, ROOM>,
    layout: &Layout,
    branch: &Instruction,
) -> Result<(), Refusal> {
    if let Flow::Return { extra_bytes } = branch.flow {
        code.pop_r11();
        if extra_bytes > 0 {
            code.offset(Gpr::RSP, extra_bytes.into());
        }
        return Ok(());
    }
    let load = branch.target_load().ok_or(Refusal::Untranslatable)?;
    relocate(code, layout, &load).map(drop)
}

/// Returns the jump that is taken if the original is, after the code that `when_taken` writes.
pub(crate) fn jump_on_rcx<const ROOM: usize>(
    code: &mut Assembler<'_, ROOM>,
    instruction: &Instruction,
    when_taken: impl FnOnce(&mut Assembler<'_, ROOM>),
) -> Site {
    let bytes = instruction.bytes();
    code.bytes(&bytes[..bytes.len() - 1]);
    // Taken, it skips the short jump that skips the long one.
    code.bytes(&[2, 0xeb, 0]);
    let after_short_jump = code.here();
    when_taken(code);
    let taken = code.jump_later();
    code.link_short(after_short_jump, code.here());
    taken
}

/// Where the call lies in the copy of one that ends at `end`. Only a `load_constant` follows it.
#[cfg(feature = "cli")]
pub(crate) fn syscall_before(end: u64) -> std::ops::Range<u64> {
    end - 12..end - 10
}

/// Returns the jump that is taken, before the call, if that is watched.
pub(crate) fn syscall<const ROOM: usize>(
    code: &mut Assembler<'_, ROOM>,
    layout: &Layout,
    instruction: &Instruction,
) -> Site {
    // `rcx` and `r11` are free, since the call overwrites them.
    code.bytes(&[0x0f, 0xb6, 0xc8]); // movzx ecx, al
    code.load_address(Gpr::R11, layout.watched_syscalls);
    code.bytes(&[0x41, 0x0f, 0xb6, 0x0c, 0x0b]); // movzx ecx, byte [r11 + rcx]
    let watched = code.jump_later_unless_rcx_is_zero();
    code.syscall();
    code.load_constant(Gpr::RCX, instruction.end());
    watched
}
