//! How an indirect branch or a return finds the copy of its target.
//!
//! Once `rcx` and `r11` are saved, the branch puts its target in `r11`, and jumps through the branch
//! table's entry for the target's low 16 bits. That leads to a *landing*, which compares the whole
//! address. If it is another, the landing passes on to the entry's previous landing, and the last asks
//! for a copy. None of this changes the flags or the stack.

use super::assembler::{Assembler, Gpr};
use super::layout::Layout;

pub(super) fn save_registers<const ROOM: usize>(code: &mut Assembler<'_, ROOM>, layout: &Layout) {
    code.store(layout.saved_rcx, Gpr::RCX);
    code.store(layout.saved_r11, Gpr::R11);
}

pub(crate) fn restore_registers<const ROOM: usize>(
    code: &mut Assembler<'_, ROOM>,
    layout: &Layout,
) {
    code.load(Gpr::RCX, layout.saved_rcx);
    code.load(Gpr::R11, layout.saved_r11);
}

pub(crate) fn jump_to_r11<const ROOM: usize>(code: &mut Assembler<'_, ROOM>, layout: &Layout) {
    index_table(code, layout.table);
    code.bytes(&[0xff, 0x24, 0xcd, 0, 0, 0, 0]); // jmp [rcx * 8]
}

/// Makes `rcx * 8` the address of the target's entry.
pub(crate) fn index_table<const ROOM: usize>(code: &mut Assembler<'_, ROOM>, table: u64) {
    // The table is aligned to its size, so one register can hold both its address and the index.
    code.load_short_constant(Gpr::RCX, table / 8);
    code.bytes(&[0x66, 0x44, 0x89, 0xd9]); // mov cx, r11w
}

/// Falls through if the target is `address`, and goes to `otherwise` if not.
pub(super) fn landing<const ROOM: usize>(
    code: &mut Assembler<'_, ROOM>,
    layout: &Layout,
    address: u64,
    otherwise: u64,
) {
    code.load_constant(Gpr::RCX, address.wrapping_neg());
    code.bytes(&[0x4a, 0x8d, 0x0c, 0x19]); // lea rcx, [rcx + r11]
    let mismatch = code.jump_later_unless_rcx_is_zero();
    code.link(mismatch, otherwise);
    restore_registers(code, layout);
}
