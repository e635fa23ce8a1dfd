//! The words that generated code, the dispatcher's assembly and Rust all use.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use crate::translate::layout::{CLONE_SITES, Layout, RegionLayout, TOTALS};

/// A word that generated code changes behind Rust's back.
#[repr(transparent)]
pub(crate) struct Word(AtomicU64);

impl Word {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }
}

/// The program's registers that the dispatcher or a system call would clobber, but for `rcx` and `r11`.
#[repr(C)]
pub(crate) struct Registers {
    pub rax: Word,
    pub rdi: Word,
    pub rsi: Word,
    pub rdx: Word,
    pub r10: Word,
    pub r8: Word,
    pub r9: Word,
    pub rsp: Word,
}

/// All zeros is a valid value. [`RegionLayout`] describes the fields that generated code uses.
#[repr(C, align(64))]
pub(crate) struct Context {
    pub instruction_totals: [Word; TOTALS],
    pub branch_totals: [Word; TOTALS],
    saved_rcx: Word,
    saved_r11: Word,
    saved_other: Word,
    pub exit: AtomicU32,
    pub mappings_in_doubt: AtomicU32,
    pub missed_target: Word,
    pub resume_at: Word,
    pub after_syscall: Word,
    pub spawner: Word,
    pub trace_cursor: Word,
    pub child_resumes_at: [Word; CLONE_SITES],
    pub watched_syscalls: [AtomicU8; 256],

    pub registers: Registers,
    /// The program's signal mask, while the dispatcher runs.
    pub signal_mask: Word,
    pub stack_top: Word,
    /// Where the vector and x87 state is saved, and which parts of it; 0 parts means `fxsave`.
    pub vector_area: Word,
    pub vector_parts: Word,
    /// The addresses of the dispatcher and of two routines.
    pub dispatch: Word,
    pub enter: Word,
    pub resume: Word,
}

impl Context {
    pub fn layout(&self, dispatcher: u64, block_counters: u64, table: u64) -> RegionLayout {
        fn address<T>(field: &T) -> u64 {
            ptr::from_ref(field).expose_provenance() as u64
        }
        RegionLayout {
            common: Layout {
                saved_rcx: address(&self.saved_rcx),
                saved_r11: address(&self.saved_r11),
                saved_other: address(&self.saved_other),
                exit: address(&self.exit),
                mappings_in_doubt: address(&self.mappings_in_doubt),
                missed_target: address(&self.missed_target),
                watched_syscalls: address(&self.watched_syscalls),
                table,
            },
            context: address(self),
            dispatcher,
            resume_at: address(&self.resume_at),
            after_syscall: address(&self.after_syscall),
            spawner: address(&self.spawner),
            child_resumes_at: address(&self.child_resumes_at),
            instruction_totals: address(&self.instruction_totals),
            branch_totals: address(&self.branch_totals),
            block_counters,
            trace_cursor: address(&self.trace_cursor),
        }
    }

    /// Instructions and branches.
    #[inline]
    pub fn totals(&self) -> [u64; 2] {
        [&self.instruction_totals, &self.branch_totals]
            .map(|totals| totals.iter().map(Word::get).fold(0, u64::wrapping_add))
    }
}

/// Adds two pairs of instructions and branches.
pub(super) fn sum(one: [u64; 2], other: [u64; 2]) -> [u64; 2] {
    std::array::from_fn(|at| one[at].wrapping_add(other[at]))
}
