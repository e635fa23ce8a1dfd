//! Copies of calls and returns that are real calls and returns, so that the CPU predicts them.
//!
//! A return that is a look-up needs entries in the branch predictor for every place that it goes to,
//! and a compiler has too many of those. So:
//!
//! 1. A call puts its original return address in `r11`, and calls the callee's *prologue*.
//! 2. The prologue puts that address on the stack, in place of the copy's own *return point*. It notes
//!    both in the *shadow*, a table with an entry for each value of the stack pointer's low 16 bits.
//! 3. A return whose target is the one in its entry returns to the return point. Any other is a
//!    look-up, so the program may do with its stack what it likes.
//!
//! An indirect call finds the prologue through landings in a table of their own. None of this changes
//! the flags. The stack holds a return point only for a moment, during a call or a return.

use super::code::Code;
use crate::translate::assembler::{Gpr, Site};
use crate::translate::layout::Layout;
use crate::translate::lookup;

/// The memory that paired calls use, besides the [`Layout`].
#[derive(Clone, Copy)]
pub(in crate::command) struct PairingLayout {
    /// The two halves of the shadow. The first is aligned like the branch table. The second, which
    /// holds the addresses inverted, follows within 2 GiB.
    pub return_points: u64,
    pub return_addresses: u64,
    /// Like the branch table, for indirect calls.
    pub call_table: u64,
    /// Holds the return address of an indirect call, whose `r11` is taken by the target.
    pub pending_return: u64,
}

#[derive(Clone, Copy)]
pub(in crate::command) struct Pairing {
    layout: Layout,
    own: PairingLayout,
    /// The routine that every return ends in. One is enough, as the CPU predicts by the calls.
    finish_return: u64,
    /// Where that writes the return point to the stack, and the look-up that it can make instead.
    pub stack_write: u64,
    pub look_up: u64,
    /// A return point that suits any address, for the entries that no call has written.
    pub any_return_point: u64,
    /// Finishes a call that has no prologue yet, and goes to the trap.
    pub finish_call: u64,
    /// The ends of every chain of the branch table, and of the call table.
    pub missed_jump: u64,
    pub missed_call: u64,
}

impl Pairing {
    /// The values of the `exit` slot for an indirect branch with no landing.
    const MISSED_JUMP: u32 = u32::MAX;
    pub const MISSED_CALL: u32 = u32::MAX - 1;

    /// Writes the routines.
    pub fn generate(code: &mut Code, layout: Layout, own: PairingLayout, trap: u64) -> Self {
        let any_return_point = code.here();
        restore_stack(code);
        let look_up = code.here();
        lookup::jump_to_r11(code, &layout);

        let finish_return = code.here();
        let find_entry = |code: &mut Code| {
            code.load_short_constant(Gpr::RCX, own.return_points / 8);
            code.bytes(&[0x66, 0x8d, 0x4c, 0x24, 0xf8]); // lea cx, [rsp - 8]
        };
        find_entry(code);
        code.bytes(&[0x48, 0x8b, 0x0c, 0xcd]); // mov rcx, [rcx * 8 + distance]
        code.bytes(&own.distance());
        code.bytes(&[0x4a, 0x8d, 0x4c, 0x19, 2]); // lea rcx, [rcx + r11 + 2]
        go_back_unless_rcx_is_one(code, look_up);
        find_entry(code);
        let stack_write = code.here();
        code.bytes(&[0xff, 0x34, 0xcd, 0, 0, 0, 0]); // push qword [rcx * 8]
        code.load(Gpr::RCX, layout.saved_rcx);
        code.bytes(&[0xc3]); // ret

        let missed_jump = code.here();
        code.store(layout.missed_target, Gpr::R11);
        code.store_constant(layout.exit, Self::MISSED_JUMP);
        code.jump(trap);

        let missed_call = code.here();
        code.store(layout.missed_target, Gpr::R11);
        code.store_constant(layout.exit, Self::MISSED_CALL);
        code.load(Gpr::R11, own.pending_return);
        let pairing = Self {
            layout,
            own,
            finish_return,
            stack_write,
            look_up,
            any_return_point,
            finish_call: code.here(),
            missed_jump,
            missed_call,
        };
        pairing.prologue(code);
        code.jump(trap);
        pairing
    }

    /// Returns the call, which must be linked to a prologue.
    pub(super) fn call(&self, code: &mut Code, returns_to: u64) -> Site {
        code.load_short_constant(Gpr::R11, returns_to);
        code.bytes(&[0xe8, 0, 0, 0, 0]);
        Site(code.here() - 4)
    }

    /// Ends the look-up of an indirect call.
    pub(super) fn call_r11(&self, code: &mut Code, returns_to: u64) {
        code.load_short_constant(Gpr::RCX, returns_to);
        code.store(self.own.pending_return, Gpr::RCX);
        lookup::index_table(code, self.own.call_table);
        code.bytes(&[0xff, 0x14, 0xcd, 0, 0, 0, 0]); // call [rcx * 8]
    }

    /// Ends the look-up of a return that takes nothing else off the stack.
    pub(super) fn return_to_r11(&self, code: &mut Code) {
        code.jump(self.finish_return);
    }

    /// It must come just after the call.
    pub(super) fn return_point(&self, code: &mut Code) {
        restore_stack(code);
        code.load(Gpr::R11, self.layout.saved_r11);
    }

    pub fn prologue(&self, code: &mut Code) {
        code.load_short_constant(Gpr::RCX, self.own.return_points / 8);
        code.bytes(&[0x66, 0x89, 0xe1]); // mov cx, sp
        code.bytes(&[0x8f, 0x04, 0xcd, 0, 0, 0, 0]); // pop qword [rcx * 8]
        code.bytes(&[0x41, 0x53]); // push r11
        code.bytes(&[0x49, 0xf7, 0xd3]); // not r11
        code.bytes(&[0x4c, 0x89, 0x1c, 0xcd]); // mov [rcx * 8 + distance], r11
        code.bytes(&self.own.distance());
        lookup::restore_registers(code, &self.layout);
    }

    /// Returns the landing of an indirect call, which must be followed by a prologue.
    pub fn call_landing(&self, code: &mut Code, address: u64, otherwise: u64) -> u64 {
        let landing = compare_target(code, address, otherwise);
        code.load(Gpr::R11, self.own.pending_return);
        landing
    }

    /// Returns the landing of an indirect jump.
    pub fn jump_landing(&self, code: &mut Code, address: u64, otherwise: u64) -> u64 {
        let landing = compare_target(code, address, otherwise);
        lookup::restore_registers(code, &self.layout);
        landing
    }
}

impl PairingLayout {
    fn distance(self) -> [u8; 4] {
        ((self.return_addresses - self.return_points) as u32).to_le_bytes()
    }
}

/// Puts the original return address back where the return point was.
fn restore_stack(code: &mut Code) {
    code.bytes(&[0x4c, 0x89, 0x5c, 0x24, 0xf8]); // mov [rsp - 8], r11
}

/// Returns its start. It falls through if `r11` is `address`.
fn compare_target(code: &mut Code, address: u64, otherwise: u64) -> u64 {
    let pass_on = code.here();
    code.jump(otherwise);
    let start = code.here();
    code.load_constant(Gpr::RCX, 1_u64.wrapping_sub(address));
    code.bytes(&[0x4a, 0x8d, 0x0c, 0x19]); // lea rcx, [rcx + r11]
    go_back_unless_rcx_is_one(code, pass_on);
    start
}

/// Like the `jrcxz` of a region's landings, `loop` needs no flags. It is not taken on a match, so it
/// needs no entry in the branch predictor.
fn go_back_unless_rcx_is_one(code: &mut Code, target: u64) {
    code.bytes(&[0xe2, target.wrapping_sub(code.here() + 2) as u8]);
}
