//! How indirect jumps, calls and returns find the copy of their target. None of this changes the flags.
//!
//! An indirect branch puts its target in `r11`, and jumps through a table's entry for the target's low
//! 16 bits. That leads to a *landing*, which compares the whole address. If it is another, the landing
//! passes on to the entry's previous landing, and the last asks for a copy.
//!
//! A return that is such a look-up needs entries in the branch predictor for every place that it goes
//! to, and a compiler has too many of those. So calls and returns stay real calls and returns:
//!
//! 1. A call notes its copy's *return point* in a table, under the low bits of its original return
//!    address. It puts that address in `r11`, and calls the callee's *prologue*.
//! 2. The prologue puts that address on the stack, in place of the return point.
//! 3. A return goes to the return point that the table has for its target. That compares the whole
//!    address, and makes a look-up for any other, so the program may do with its stack what it likes.
//!
//! The stack therefore holds a return point only for a moment, during a call or a return.

use std::sync::LazyLock;

use super::assembler::Operand::{self, At, Based, Scaled, Sum};
use super::assembler::{Assembler, Site};
use super::registers::Gpr;
use super::scratch::Scratch;
use crate::translate::layout::{BranchTable, Slot, TRACE_BYTES, TableSize};
use crate::translate::weights::Quantity;

const RCX: Gpr = Gpr::RCX;
const R11: Gpr = Gpr::R11;
/// Where a look-up has found its landing.
pub(super) const CHOSEN_ENTRY: Operand = Scaled {
    base: None,
    index: RCX,
    scale: 8,
    offset: 0,
};

/// A record of the trace is the target, a *place* and the total of instructions. The place is four times
/// the stack pointer after the branch, plus the `Transfer`.
pub(crate) const RECORD_WORDS: usize = 3;
const _: () = assert!(TRACE_BYTES.is_multiple_of(8 * RECORD_WORDS as u64));

/// A way in which control may pass to another function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    Call,
    Return,
    Jump,
}

impl Transfer {
    /// Also returns the stack pointer.
    #[inline]
    pub fn from_place(place: u64) -> Option<(Self, u64)> {
        let transfer = match place % 4 {
            0 => Self::Call,
            1 => Self::Return,
            2 => Self::Jump,
            _ => return None,
        };
        Some((transfer, place / 4))
    }
}

/// The table of return points. An entry is a distance from `any_point`, which suits any address, so
/// one that no call has written needs no memory.
#[derive(Clone, Copy)]
pub(super) struct Returns {
    pub size: TableSize,
    pub any_point: u64,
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
        Scratch::RCX.restore(self);
        landing
    }

    /// If calls are traced, it records one of [`Slot::MissedTarget`], and is given where a full trace leads.
    pub fn prologue(&mut self, full_trace: Option<u64>) {
        self.store(Based(Gpr::RSP, 0), R11);
        if let Some(full_trace) = full_trace {
            self.mov(R11, Slot::MissedTarget);
            self.record(Transfer::Call, full_trace);
            Scratch::RCX.restore(self);
        }
        Scratch::R11.restore(self);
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
        self.jump_through(CHOSEN_ENTRY);
    }

    /// Readies an indirect call of `r11`, which is then a call through [`CHOSEN_ENTRY`].
    pub(super) fn look_up_callee(&mut self, size: TableSize, returns_to: u64) {
        self.mov_constant(RCX, returns_to);
        self.store(Slot::PendingReturn, RCX);
        self.choose_entry(BranchTable::Calls, size);
    }

    /// Writes a call that the program makes with `returns_to`. `call` writes the call itself.
    #[inline]
    pub(super) fn with_return_point<T>(
        &mut self,
        returns: Returns,
        returns_to: u64,
        call: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.store_constant(At(self.layout.return_point(returns.size, returns_to)), 0);
        let noted = self.here() - size_of::<u32>() as u64;
        let result = call(self);
        let distance = (self.here() - returns.any_point) as u32;
        self.overwrite((noted, distance.to_le_bytes()));

        self.restore_return_address();
        self.mov_wide_constant(RCX, !returns_to);
        let mismatch = match is_tuned_for_amd() {
            true => self.jump_inside_nop(returns.any_point),
            false => returns.any_point,
        };
        self.go_back_unless_inverse(mismatch);
        Scratch::BOTH.restore(self);
        result
    }

    /// Readies a look-up for a return, or goes to `too_often`.
    pub(super) fn miss_return_point(&mut self, too_often: u64) {
        self.restore_return_address();
        self.mov(RCX, Slot::SpareMisses);
        self.lea(RCX, Based(RCX, -1));
        self.store(Slot::SpareMisses, RCX);
        self.jump_if_rcx_is_zero(too_often);
    }

    /// Puts the original return address back where the return point was.
    fn restore_return_address(&mut self) {
        self.store(Based(Gpr::RSP, -8), R11);
    }

    /// Returns to `r11`, which has been popped.
    pub(super) fn finish_return(&mut self, Returns { size, any_point }: Returns) {
        match size {
            TableSize::Small => self.movzx_byte(RCX, R11),
            TableSize::Large => self.movzx_word(RCX, R11),
        }
        self.lea(R11, At(any_point));
        let entry = Scaled {
            base: Some(R11),
            index: RCX,
            scale: size_of::<u32>() as u8,
            offset: self.layout.return_point(size, 0).wrapping_sub(any_point) as i32,
        };
        self.mov_low_half(RCX, entry);
        self.lea(RCX, Sum(RCX, R11, 0));
        self.mov(R11, Based(Gpr::RSP, -8));
        self.push(RCX);
        self.ret();
    }

    /// Records a branch to `r11`. If the trace is then full, it goes to `full_trace`.
    pub(super) fn record(&mut self, transfer: Transfer, full_trace: u64) {
        self.mov(RCX, Slot::TraceCursor);
        self.store(Based(RCX, 0), R11);
        self.mov(R11, Gpr::RSP);
        self.lea(
            R11,
            Scaled {
                base: None,
                index: R11,
                scale: 4,
                offset: transfer as i32,
            },
        );
        self.store(Based(RCX, 8), R11);
        self.mov(R11, At(self.layout.total(Quantity::Instructions, 0)));
        self.store(Based(RCX, 16), R11);
        self.mov(R11, Based(RCX, 0));
        self.lea(RCX, Based(RCX, 8 * RECORD_WORDS as i32));
        self.store(Slot::TraceCursor, RCX);
        let end = self.layout.trace().end as i32;
        self.lea_low_half(RCX, Based(RCX, end.wrapping_neg()));
        self.jump_if_rcx_is_zero(full_trace);
    }

    /// Makes [`CHOSEN_ENTRY`] the one for `r11`.
    fn choose_entry(&mut self, table: BranchTable, size: TableSize) {
        // A table is aligned to its size, so one register can hold both its address and an index.
        self.mov_constant(RCX, self.layout.table(table) / 8);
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

/// Intel's CPUs take several cycles over `loop`. AMD's do not.
fn is_tuned_for_amd() -> bool {
    static IS_AMD: LazyLock<bool> = LazyLock::new(|| {
        let vendor = raw_cpuid::CpuId::new().get_vendor_info();
        vendor.is_some_and(|it| it.as_str() == "AuthenticAMD")
    });
    *IS_AMD
}
