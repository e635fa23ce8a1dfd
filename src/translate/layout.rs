//! The addresses outside the code that generated code uses.

/// An addition to memory waits for the one before it, so blocks spread theirs over this many totals.
pub(crate) const TOTALS: usize = 32;

/// The branch table has an entry for each value of a target's low 16 bits. It is aligned to its size.
pub(crate) const TABLE_ENTRIES: usize = 1 << 16;

/// How many different places may start a thread or a process. libc has about five.
pub(crate) const CLONE_SITES: usize = 32;

/// What any copy may use. All but `table` must lie within 2 GiB of the code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub saved_rcx: u64,
    pub saved_r11: u64,
    /// For a register that is borrowed for one instruction.
    pub saved_other: u64,
    /// Why the thread has left the copies: 32 bits that hold an index of an exit, or a reserved value.
    pub exit: u64,
    /// 32 bits that are nonzero while checked code may have lost its right to run.
    pub mappings_in_doubt: u64,
    /// The target of an indirect branch that has no landing.
    pub missed_target: u64,
    /// A byte for each value of a system call number's low 8 bits: nonzero if the call is watched.
    pub watched_syscalls: u64,
    pub table: u64,
}

/// What the code of a region uses. All but `dispatcher` must lie within 2 GiB of the code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RegionLayout {
    pub common: Layout,
    /// What the dispatcher is given, and what the way out of a region returns.
    pub context: u64,
    /// The function that saves the program's state. It takes `context` in `rcx`.
    pub dispatcher: u64,
    /// Where to go after the dispatcher.
    pub resume_at: u64,
    /// The program's address after a system call that the dispatcher has looked at.
    pub after_syscall: u64,
    /// Where the thread that starts this cache's thread goes after `clone`.
    pub spawner: u64,
    /// For each clone site, the program's address at which a child goes on.
    pub child_resumes_at: u64,
    pub instruction_totals: u64,
    pub branch_totals: u64,
    /// The counters of blocks, if counts are kept by address.
    pub block_counters: u64,
    /// Holds the address of the trace's next record, if calls are traced.
    pub trace_cursor: u64,
}

pub(crate) fn table_index(target: u64) -> usize {
    target as usize % TABLE_ENTRIES
}
