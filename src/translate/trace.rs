//! The record that translated code writes when control may pass to another function.

use super::assembler::{Assembler, Gpr};
use super::layout::RegionLayout;
use super::lookup;

/// The trace is aligned to its size, so its end is the only cursor whose low 16 bits are 0.
pub(crate) const TRACE_BYTES: u64 = 1 << 16;
/// A record is the target, the stack pointer after the branch, the first total and the `Transfer`.
pub(crate) const RECORD_WORDS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    Call,
    Return,
    Jump,
}

impl Transfer {
    pub const ALL: [Self; 3] = [Self::Call, Self::Return, Self::Jump];
}

/// Records a branch to `r11` and goes there, by way of the routine `missed` if the trace is then full.
pub(super) fn record_and_jump<const ROOM: usize>(
    code: &mut Assembler<'_, ROOM>,
    layout: &RegionLayout,
    transfer: Transfer,
    missed: u64,
) {
    code.load(Gpr::RCX, layout.trace_cursor);
    code.bytes(&[0x4c, 0x89, 0x19]); // mov [rcx], r11
    code.bytes(&[0x48, 0x89, 0x61, 8]); // mov [rcx + 8], rsp
    code.load(Gpr::R11, layout.instruction_totals);
    code.bytes(&[0x4c, 0x89, 0x59, 16]); // mov [rcx + 16], r11
    code.bytes(&[0x48, 0xc7, 0x41, 24, transfer as u8, 0, 0, 0]); // mov qword [rcx + 24], transfer
    code.bytes(&[0x4c, 0x8b, 0x19]); // mov r11, [rcx]
    code.offset(Gpr::RCX, 8 * RECORD_WORDS as i32);
    code.store(layout.trace_cursor, Gpr::RCX);
    code.bytes(&[0x0f, 0xb7, 0xc9]); // movzx ecx, cx
    code.bytes(&[0xe3, 0]); // jrcxz, past the look-up
    let after_branch = code.here();
    lookup::jump_to_r11(code, &layout.common);
    code.link_short(after_branch, code.here());
    code.jump(missed);
}
