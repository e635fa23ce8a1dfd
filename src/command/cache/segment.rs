//! The memory that a thread shares with the supervisor: its slots, counters, branch table and code.

use std::ffi::c_long;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrayvec::ArrayVec;

use crate::sys::trace::{Mask, Registers, SharedMemory, mask_of};
use crate::translate::assembler::{Assembler, Gpr};
use crate::translate::layout::{Layout, TABLE_ENTRIES, table_index};
use crate::translate::program::PAGE_BYTES;
use crate::translate::routines::Routines;

const MIB: u64 = 1 << 20;

// Offsets in the segment. The branch table comes first, as it must be aligned.
const SLOTS: u64 = 8 * TABLE_ENTRIES as u64;
const WATCHED_SYSCALLS: u64 = SLOTS + 256;
const COUNTERS: u64 = SLOTS + PAGE_BYTES;
const ROUTINES: u64 = 12 * MIB;
const TRAP: u64 = ROUTINES + PAGE_BYTES / 2;
const FRAGMENTS: u64 = ROUTINES + PAGE_BYTES;

/// A word that generated code reads or writes.
#[derive(Clone, Copy)]
pub(in crate::command) enum Slot {
    Rax,
    Rcx,
    Rdx,
    Rsi,
    Rdi,
    R10,
    R11,
    /// A register that is borrowed for one instruction.
    Borrowed,
    Exit,
    MappingsInDoubt,
    MissedTarget,
    /// The signals that are blocked during a trap, and those that the program had blocked.
    TrapMask,
    ProgramMask,
    /// For what only a region's routines use.
    Unused,
}

const SAVED_BY_TRAP: [(Slot, Gpr); 5] = [
    (Slot::Rax, Gpr::RAX),
    (Slot::Rdx, Gpr::RDX),
    (Slot::Rsi, Gpr::RSI),
    (Slot::Rdi, Gpr::RDI),
    (Slot::R10, Gpr::R10),
];

pub(in crate::command) struct Segment {
    memory: SharedMemory,
    /// Where it lies in the traced process.
    base: u64,
    pub(super) layout: Layout,
    pub(super) routines: Routines,
    /// Where the trap has saved the registers, where it has changed the mask, and its end.
    saved_at: u64,
    masked_at: u64,
    pub(super) trapped_at: u64,
}

impl Segment {
    pub const BYTES: u64 = 140 * MIB;
    pub const CODE: Range<u64> = ROUTINES..Self::BYTES;

    pub fn new(memory: SharedMemory, base: u64) -> Self {
        let slot = |slot: Slot| base + SLOTS + 8 * slot as u64;
        let unused = slot(Slot::Unused);
        let layout = Layout {
            context: unused,
            dispatcher: base + TRAP,
            saved_rcx: slot(Slot::Rcx),
            saved_r11: slot(Slot::R11),
            saved_other: slot(Slot::Borrowed),
            exit: slot(Slot::Exit),
            mappings_in_doubt: slot(Slot::MappingsInDoubt),
            missed_target: slot(Slot::MissedTarget),
            resume_at: unused,
            after_syscall: unused,
            spawner: unused,
            child_resumes_at: unused,
            watched_syscalls: base + WATCHED_SYSCALLS,
            instruction_totals: unused,
            branch_totals: unused,
            block_counters: base + COUNTERS,
            trace_cursor: unused,
            table: base,
        };
        let install = |code: &[u8]| memory.write(ROUTINES as usize, code);
        let (routines, ()) = Routines::generate(&layout, base + ROUTINES, install);

        // A breakpoint that finds its signal blocked makes the kernel forget the program's handler.
        // So the trap first unblocks that one, and blocks the others.
        let mut bytes = ArrayVec::<u8, 128>::new();
        let mut code = Assembler::new(&mut bytes, base + TRAP);
        for (saved, register) in SAVED_BY_TRAP {
            code.store(slot(saved), register);
        }
        let saved_at = code.here();
        code.load_constant(Gpr::RAX, libc::SYS_rt_sigprocmask as u64);
        code.load_constant(Gpr::RDI, libc::SIG_SETMASK as u64);
        code.load_address(Gpr::RSI, slot(Slot::TrapMask));
        code.load_address(Gpr::RDX, slot(Slot::ProgramMask));
        code.load_constant(Gpr::R10, size_of::<Mask>() as u64);
        code.syscall();
        let masked_at = code.here();
        code.bytes(&[0xcc]); // int3
        let trapped_at = code.here();
        memory.write(TRAP as usize, &bytes);

        let segment = Self {
            memory,
            base,
            layout,
            routines,
            saved_at,
            masked_at,
            trapped_at,
        };
        segment.set(Slot::TrapMask, !mask_of(&[libc::SIGTRAP]));
        for entry in &segment.memory.words()[..TABLE_ENTRIES] {
            entry.store(routines.missed, Relaxed);
        }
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

    pub fn get(&self, slot: Slot) -> u64 {
        self.memory.words()[SLOTS as usize / 8 + slot as usize].load(Relaxed)
    }

    pub fn set(&self, slot: Slot, value: u64) {
        self.memory.words()[SLOTS as usize / 8 + slot as usize].store(value, Relaxed);
    }

    pub(super) fn table_entry(&self, target: u64) -> &AtomicU64 {
        &self.memory.words()[table_index(target)]
    }

    pub(super) fn counters(&self) -> &[AtomicU64] {
        &self.memory.words()[COUNTERS as usize / 8..ROUTINES as usize / 8]
    }

    /// The room for fragments, as the traced process sees it.
    pub(super) fn fragments(&self) -> Range<u64> {
        self.base + FRAGMENTS..self.base + Self::BYTES
    }

    pub(super) fn write_code(&self, address: u64, code: &[u8]) {
        self.memory.write((address - self.base) as usize, code);
    }

    pub(super) fn is_in_trap(&self, address: u64) -> bool {
        (self.layout.dispatcher..=self.trapped_at).contains(&address)
    }

    /// Gives a thread that is in the trap the program's registers again, but for `rip`. Returns the
    /// program's signal mask, if the trap has replaced it.
    pub(super) fn undo_trap(&self, registers: &mut Registers) -> Option<Mask> {
        [registers.rcx, registers.r11] = [Slot::Rcx, Slot::R11].map(|slot| self.get(slot));
        if registers.rip >= self.saved_at {
            for (slot, register) in SAVED_BY_TRAP {
                *named(registers, register) = self.get(slot);
            }
        }
        registers.orig_rax = u64::MAX;
        (registers.rip >= self.masked_at).then(|| self.get(Slot::ProgramMask))
    }
}

pub(super) fn named(all: &mut Registers, register: Gpr) -> &mut u64 {
    let Registers {
        rax,
        rcx,
        rdx,
        rbx,
        rsp,
        rbp,
        rsi,
        rdi,
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        ..
    } = all;
    [
        rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15,
    ][usize::from(register.0)]
}
