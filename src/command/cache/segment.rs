//! The memory that a thread shares with the supervisor: its tables, slots, counters and code.

use std::ffi::c_long;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::contents::{Exit, Need};
use super::slots::Slot;
use super::trap::Trap;
use crate::command::rewriting::{Code, Pairing, PairingLayout, Rewriter};
use crate::sys::trace::{Registers, SharedMemory, SharedWord, mask_of};
use crate::translate::assembler::{Assembler, Site};
use crate::translate::layout::{Layout, TABLE_ENTRIES, table_index};
use crate::translate::program::PAGE_BYTES;
use crate::translate::source_check;

const MIB: u64 = 1 << 20;
const TABLE_BYTES: u64 = 8 * TABLE_ENTRIES as u64;
/// A stub names an exit, and goes to the trap. Most never run, so they lie apart from the copies.
const STUB_BYTES: u64 = 16;
const STUBS_AT_ONCE: usize = 64;

// Offsets in the segment. The tables come first, as they must be aligned.
/// The two halves of an entry must not compete for one set of the CPU's cache.
const RETURN_ADDRESSES: u64 = 3 * TABLE_BYTES + 64;
const SLOTS: u64 = 4 * TABLE_BYTES + PAGE_BYTES;
const WATCHED_SYSCALLS: u64 = SLOTS + 512;
const COUNTERS: u64 = SLOTS + PAGE_BYTES;
const ROUTINES: u64 = 12 * MIB;
const STUBS: u64 = ROUTINES + PAGE_BYTES;
const COPIES: u64 = 44 * MIB;

/// Each has an address of code for every value of some 16 bits.
#[derive(Clone, Copy)]
pub(super) enum Table {
    Jumps,
    Calls,
    ReturnPoints,
}

impl Table {
    fn offset(self) -> u64 {
        self as u64 * TABLE_BYTES
    }
}

pub(in crate::command) struct Segment {
    memory: SharedMemory,
    /// Where it lies in the traced process.
    base: u64,
    layout: Layout,
    /// Finishes a check of the source that has failed, and goes to the trap.
    finish_check: u64,
    pub(super) pairing: Pairing,
    pub(super) trap: Trap,
}

impl Segment {
    pub const BYTES: u64 = 140 * MIB;
    pub const CODE: Range<u64> = ROUTINES..Self::BYTES;
    pub(super) const MAX_EXITS: usize = ((COPIES - STUBS) / STUB_BYTES) as usize - STUBS_AT_ONCE;

    pub fn new(memory: SharedMemory, base: u64) -> Self {
        let slot = |slot: Slot| base + SLOTS + 8 * slot as u64;
        let layout = Layout {
            saved_rcx: slot(Slot::Rcx),
            saved_r11: slot(Slot::R11),
            saved_other: slot(Slot::Borrowed),
            exit: slot(Slot::Exit),
            mappings_in_doubt: slot(Slot::MappingsInDoubt),
            missed_target: slot(Slot::MissedTarget),
            watched_syscalls: base + WATCHED_SYSCALLS,
            table: base + Table::Jumps.offset(),
        };
        let for_pairing = PairingLayout {
            return_points: base + Table::ReturnPoints.offset(),
            return_addresses: base + RETURN_ADDRESSES,
            call_table: base + Table::Calls.offset(),
            pending_return: slot(Slot::PendingReturn),
        };

        let mut bytes = ArrayVec::new();
        let code = &mut Code::new(&mut bytes, base + ROUTINES);
        let trap = Trap::generate(code, slot);
        let finish_check = code.here();
        source_check::finish(code, &layout);
        code.jump(trap.start);
        let pairing = Pairing::generate(code, layout, for_pairing, trap.start);
        memory.write(ROUTINES as usize, &bytes);

        let segment = Self {
            memory,
            base,
            layout,
            finish_check,
            pairing,
            trap,
        };
        segment.set(Slot::TrapMask, !mask_of(&[libc::SIGTRAP]));
        segment.forget_copies();
        segment
    }

    pub fn range(&self) -> Range<u64> {
        self.base..self.base + Self::BYTES
    }

    /// Has the thread stop before these system calls, and any others with the same low byte.
    pub fn watch(&self, syscalls: &[c_long]) {
        for number in syscalls {
            self.memory
                .write(WATCHED_SYSCALLS as usize + *number as usize % 256, &[1]);
        }
    }

    /// Call it before a stopped thread is sent to a copy.
    pub fn save_scratch(&self, registers: &Registers) {
        self.set(Slot::Rcx, registers.rcx);
        self.set(Slot::R11, registers.r11);
    }

    pub(super) fn restore_scratch(&self, registers: &mut Registers) {
        (registers.rcx, registers.r11) = (self.get(Slot::Rcx), self.get(Slot::R11));
    }

    /// Says whether the supervisor will see the thread's requests.
    pub fn set_heard(&self, is_heard: bool) {
        self.set(Slot::IsHeard, is_heard.into());
    }

    pub fn has_request(&self) -> bool {
        self.get(Slot::Request) != 0
    }

    /// Sends a thread that has asked to that copy, or has it stop.
    pub(super) fn answer(&self, copy: Option<u64>) {
        self.set(Slot::Request, 0);
        self.set(Slot::Answer, copy.unwrap_or(self.trap.stop));
    }

    pub(super) fn get(&self, slot: Slot) -> u64 {
        self.slot(slot).get()
    }

    pub(super) fn set(&self, slot: Slot, value: u64) {
        self.slot(slot).set(value);
    }

    pub(super) fn table_entry(&self, table: Table, target: u64) -> &SharedWord {
        &self.table(table)[table_index(target)]
    }

    /// Removes all that leads an indirect branch or a return to a copy.
    pub(super) fn forget_copies(&self) {
        for (table, nowhere) in [
            (Table::Jumps, self.pairing.missed_jump),
            (Table::Calls, self.pairing.missed_call),
            (Table::ReturnPoints, self.pairing.any_return_point),
        ] {
            self.table(table).iter().for_each(|it| it.set(nowhere));
        }
    }

    pub(super) fn counters(&self) -> &[SharedWord] {
        &self.memory.words()[COUNTERS as usize / 8..ROUTINES as usize / 8]
    }

    pub(super) fn counter_address(&self, number: usize) -> u64 {
        self.base + COUNTERS + 8 * number as u64
    }

    /// The room for copies, as the traced process sees it.
    pub(super) fn copies(&self) -> Range<u64> {
        self.base + COPIES..self.base + Self::BYTES
    }

    pub(super) fn rewriter(&self) -> Rewriter<'_> {
        Rewriter {
            layout: &self.layout,
            pairing: &self.pairing,
            copies_start: self.copies().start,
        }
    }

    pub(super) fn write_code(&self, address: u64, code: &[u8]) {
        self.memory.write((address - self.base) as usize, code);
    }

    /// Gives a `jcc` the opposite condition.
    pub(super) fn invert(&self, site: Site) {
        let at = (site.0 - 1 - self.base) as usize;
        let opcode = self.memory.words()[at / 8].get().to_le_bytes()[at % 8];
        self.memory.write(at, &[opcode ^ 1]);
    }

    /// Returns its address. Call it for each number in turn. That of an open end's `jmp` may come twice.
    pub(super) fn prepare_stub(&self, number: usize, exit: Exit) -> u64 {
        // Writing each by itself would take its line out of the cache of the thread's CPU.
        if number.is_multiple_of(STUBS_AT_ONCE) {
            (number..number + STUBS_AT_ONCE).for_each(|it| self.write_stub(it, self.trap.start));
        }
        match exit {
            Exit::To(_, Need::Call(_)) => self.write_stub(number, self.pairing.finish_call),
            Exit::To(_, Need::Replacement(_)) => self.write_stub(number, self.finish_check),
            _ => {}
        }
        self.stub(number)
    }

    fn write_stub(&self, number: usize, routine: u64) {
        let mut bytes = ArrayVec::<u8, { STUB_BYTES as usize }>::new();
        let mut code = Assembler::new(&mut bytes, self.stub(number));
        code.store_constant(self.layout.exit, number as u32);
        code.jump(routine);
        self.write_code(self.stub(number), &bytes);
    }

    fn stub(&self, exit_number: usize) -> u64 {
        self.base + STUBS + STUB_BYTES * exit_number as u64
    }

    fn slot(&self, slot: Slot) -> &SharedWord {
        &self.memory.words()[SLOTS as usize / 8 + slot as usize]
    }

    fn table(&self, table: Table) -> &[SharedWord] {
        &self.memory.words()[table.offset() as usize / 8..][..TABLE_ENTRIES]
    }
}
