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

use std::sync::LazyLock;

use super::assembler::Operand::{At, Based, Entry, Scaled, Sum};
use super::assembler::{Assembler, Site};
use super::registers::{Gpr, Saved};
use super::scratch::Scratch;
use crate::translate::layout::{BranchTable, Layout, Slot, TableSize};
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

    /// If calls are traced, it records one of [`Slot::MissedTarget`], and is given where a full trace leads.
    pub fn prologue(&mut self, full_trace: Option<u64>) {
        self.aim_at(BranchTable::ReturnPoints);
        self.mov_low_word(RCX, Gpr::RSP);
        let (point, address) = (Entry(RCX, 0), Entry(RCX, Layout::SHADOW_DISTANCE));
        if is_tuned_for_amd() {
            self.pop(point);
            self.push(R11);
        }
        // Inverted, the address can be compared by an addition.
        self.not(R11);
        self.store(address, R11);
        if !is_tuned_for_amd() {
            self.mov(R11, Based(Gpr::RSP, 0));
            self.store(point, R11);
            self.mov(R11, address);
            self.not(R11);
            self.store(Based(Gpr::RSP, 0), R11);
        }
        if let Some(full_trace) = full_trace {
            self.mov(R11, Slot::MissedTarget);
            self.record(Transfer::Call, full_trace);
        }
        Scratch::BOTH.restore(self);
    }

    /// Returns the site that closes the gate and, if it `checks`, the jump that is taken while the mappings
    /// are in doubt.
    pub fn gate(&mut self, checks: bool) -> (Site, Option<Site>) {
        let in_doubt = checks.then(|| {
            self.mov(RCX, Slot::MappingsInDoubt);
            let in_doubt = self.jump_later_unless_rcx_is_zero();
            Scratch::RCX.restore(self);
            in_doubt
        });
        (self.room_for_jump(), in_doubt)
    }

    /// Goes to the copy of the code at `r11`, whatever the size of the tables is by then.
    pub(super) fn look_up(&mut self) {
        self.mov(RCX, Slot::HasSmallTables);
        let is_small = self.jump_later_unless_rcx_is_zero();
        self.look_up_in(TableSize::Large);
        self.link(is_small, self.here());
        self.look_up_in(TableSize::Small);
    }

    pub(super) fn look_up_in(&mut self, size: TableSize) {
        self.choose_entry(BranchTable::Jumps, size);
        self.jump_through(Entry(RCX, 0));
    }

    /// Readies an indirect call of `r11`, which is then a call through `[rcx * 8]`.
    pub(super) fn look_up_callee(&mut self, size: TableSize, returns_to: u64) {
        self.mov_constant(RCX, returns_to);
        self.store(Slot::PendingReturn, RCX);
        self.choose_entry(BranchTable::Calls, size);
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
        self.go_back_unless_inverse(mismatch);
        self.mov(RCX, Saved::Rcx);
        self.ret();
        stack_write
    }

    /// Records a branch to `r11`. If the trace is then full, it goes to `full_trace`.
    pub(super) fn record(&mut self, transfer: Transfer, full_trace: u64) {
        self.mov(RCX, Slot::TraceCursor);
        self.store(Based(RCX, 0), R11);
        self.store(Based(RCX, 8), Gpr::RSP);
        self.mov(R11, At(self.layout.total(Quantity::Instructions, 0)));
        self.store(Based(RCX, 16), R11);
        self.store_constant(Based(RCX, 24), transfer as u32);
        self.mov(R11, Based(RCX, 0));
        self.lea(RCX, Based(RCX, 8 * RECORD_WORDS as i32));
        self.store(Slot::TraceCursor, RCX);
        let end = self.layout.trace().end as i32;
        self.lea_low_half(RCX, Based(RCX, end.wrapping_neg()));
        self.jump_if_rcx_is_zero(full_trace);
    }

    /// A table is aligned to its size, so one register can hold both its address and an index. After
    /// this, `rcx * 8` is the entry that the low 16 bits of `rcx` choose.
    fn aim_at(&mut self, table: BranchTable) {
        self.mov_constant(RCX, self.layout.table(table) / 8);
    }

    /// Makes `rcx * 8` the entry for `r11`.
    fn choose_entry(&mut self, table: BranchTable, size: TableSize) {
        self.aim_at(table);
        let scaled = |base, index, scale| Scaled {
            base,
            index,
            scale,
            offset: 0,
        };
        match size {
            TableSize::Large => self.mov_low_word(RCX, R11),
            TableSize::Small => {
                self.lea_low_word(RCX, scaled(None, R11, 8));
                self.lea_low_word(RCX, scaled(Some(R11), RCX, 2));
                self.shift_cx_by_a_byte();
            }
        }
    }

    /// Returns the start of code that falls through if `r11` is `address`.
    fn compare_target(&mut self, address: u64, otherwise: u64) -> u64 {
        let mut pass_on = otherwise;
        if is_tuned_for_amd() {
            pass_on = self.here();
            self.jump(otherwise);
        }
        let start = self.here();
        self.mov_wide_constant(RCX, !address);
        self.go_back_unless_inverse(pass_on);
        start
    }

    /// Falls through if `rcx` is the inverse of `r11`. With AMD's tuning, the target must be near.
    fn go_back_unless_inverse(&mut self, target: u64) {
        self.lea(RCX, Sum(RCX, R11, 1 + i8::from(is_tuned_for_amd())));
        if is_tuned_for_amd() {
            self.go_back_unless_rcx_is_one(target);
        } else {
            let differs = self.jump_later_unless_rcx_is_zero();
            self.link(differs, target);
        }
    }
}

/// The bytes that make the landing at `landing` take `target`, and their address.
pub(crate) fn retarget_landing(landing: u64, target: u64) -> (u64, [u8; 8]) {
    const OPCODE_BYTES: u64 = 2;
    (landing + OPCODE_BYTES, (!target).to_le_bytes())
}

/// Intel's CPUs take several cycles over `loop`, and over a `pop` to memory. AMD's do not.
fn is_tuned_for_amd() -> bool {
    static IS_AMD: LazyLock<bool> = LazyLock::new(|| {
        let vendor = raw_cpuid::CpuId::new().get_vendor_info();
        vendor.is_some_and(|it| it.as_str() == "AuthenticAMD")
    });
    *IS_AMD
}
