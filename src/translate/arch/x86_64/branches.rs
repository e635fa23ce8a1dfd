//! How indirect jumps, calls and returns find the copy of their target. None of this changes the flags.
//!
//! An indirect branch puts its target in `r11`, and jumps through a table's entry for the target's low
//! 16 bits. That leads to a *landing*, which compares the whole address. If it is another, the landing
//! passes on to the entry's previous landing, and the last asks for a copy.
//!
//! A return that is such a look-up needs entries in the branch predictor for every place that it goes
//! to, and a compiler has too many of those. So calls and returns stay real calls and returns:
//!
//! 1. A call puts its original return address in `r11`, and calls the callee's *prologue*.
//! 2. The prologue puts that address on the stack, in place of the copy's own *return point*. It notes
//!    both in the *shadow*, a table with an entry for each value of the stack pointer's low 16 bits.
//! 3. A return whose target is the one in its entry returns to the return point. Any other is a
//!    look-up, so the program may do with its stack what it likes.
//!
//! The stack therefore holds a return point only for a moment, during a call or a return.

use super::assembler::Operand::{At, Based, Entry, Sum};
use super::assembler::{Assembler, Site};
use super::registers::{Gpr, Saved};
use super::scratch::Scratch;
use crate::translate::layout::{BranchTable, Layout, Slot};
use crate::translate::weights::Quantity;

const RCX: Gpr = Gpr::RCX;
const R11: Gpr = Gpr::R11;

/// A record of the trace is the target, the stack pointer after the branch, the total of instructions
/// and the `Transfer`.
pub(crate) const RECORD_WORDS: usize = 4;

/// A way in which control may pass to another function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    Call,
    Return,
    Jump,
}

impl Transfer {
    pub const ALL: [Self; 3] = [Self::Call, Self::Return, Self::Jump];
}

impl Assembler {
    /// Returns the landing of an indirect jump, after which comes the way into the copy.
    pub fn jump_landing(&mut self, address: u64, otherwise: u64) -> u64 {
        let landing = self.compare_target(address, otherwise);
        Scratch::BOTH.restore(self);
        landing
    }

    /// Returns the landing of an indirect call, which must be followed by a prologue.
    pub fn call_landing(&mut self, address: u64, otherwise: u64) -> u64 {
        let landing = self.compare_target(address, otherwise);
        self.mov(R11, Slot::PendingReturn);
        landing
    }

    pub fn prologue(&mut self) {
        self.aim_at(BranchTable::ReturnPoints);
        self.mov_low_word(RCX, Gpr::RSP);
        self.pop(Entry(RCX, 0));
        self.push(R11);
        // Inverted, the address can be compared by an addition.
        self.not(R11);
        self.store(Entry(RCX, Layout::SHADOW_DISTANCE), R11);
        Scratch::BOTH.restore(self);
    }

    /// Goes to the copy of the code at `r11`.
    pub(super) fn look_up(&mut self) {
        self.aim_at(BranchTable::Jumps);
        self.mov_low_word(RCX, R11);
        self.jump_through(Entry(RCX, 0));
    }

    /// Readies an indirect call of `r11`, which is then a call through `[rcx * 8]`.
    pub(super) fn look_up_callee(&mut self, returns_to: u64) {
        self.mov_constant(RCX, returns_to);
        self.store(Slot::PendingReturn, RCX);
        self.aim_at(BranchTable::Calls);
        self.mov_low_word(RCX, R11);
    }

    /// It must come just after a call.
    pub(super) fn return_point(&mut self) {
        self.restore_return_address();
        self.mov(R11, Saved::R11);
    }

    /// Puts the original return address back where the return point was.
    pub(super) fn restore_return_address(&mut self) {
        self.store(Based(Gpr::RSP, -8), R11);
    }

    /// Returns to `r11`, which has been popped. If the shadow has another address, it goes to the nearby
    /// `mismatch` with a word pushed. Returns the address of its one instruction that writes to the stack.
    pub(super) fn finish_return(&mut self, mismatch: u64) -> u64 {
        self.aim_at(BranchTable::ReturnPoints);
        self.lea_low_word(RCX, Based(Gpr::RSP, -8));
        let stack_write = self.here();
        self.push(Entry(RCX, 0));
        self.mov(RCX, Entry(RCX, Layout::SHADOW_DISTANCE));
        self.lea(RCX, Sum(RCX, R11, 2));
        self.go_back_unless_rcx_is_one(mismatch);
        self.mov(RCX, Saved::Rcx);
        self.ret();
        stack_write
    }

    /// Records a branch to `r11`. Returns the jump that is taken unless the trace is then full.
    pub(super) fn record(&mut self, transfer: Transfer) -> Site {
        self.mov(RCX, Slot::TraceCursor);
        self.store(Based(RCX, 0), R11);
        self.store(Based(RCX, 8), Gpr::RSP);
        self.mov(R11, At(self.layout.total(Quantity::Instructions, 0)));
        self.store(Based(RCX, 16), R11);
        self.store_constant(Based(RCX, 24), transfer as u32);
        self.mov(R11, Based(RCX, 0));
        self.lea(RCX, Based(RCX, 8 * RECORD_WORDS as i32));
        self.store(Slot::TraceCursor, RCX);
        self.movzx_word(RCX, RCX);
        self.jump_later_unless_rcx_is_zero()
    }

    /// A table is aligned to its size, so one register can hold both its address and an index. After
    /// this, `rcx * 8` is the entry that the low 16 bits of `rcx` choose.
    fn aim_at(&mut self, table: BranchTable) {
        self.mov_constant(RCX, self.layout.table(table) / 8);
    }

    /// Returns the start of code that falls through if `r11` is `address`.
    fn compare_target(&mut self, address: u64, otherwise: u64) -> u64 {
        let pass_on = self.here();
        self.jump(otherwise);
        let start = self.here();
        self.mov_constant(RCX, address.wrapping_neg());
        self.lea(RCX, Sum(RCX, R11, 1));
        self.go_back_unless_rcx_is_one(pass_on);
        start
    }
}
