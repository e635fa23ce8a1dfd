//! What a command has used and done, in types that exist on every platform.

/// The kernel's account of a process, and of the descendants that it waited for.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub(crate) user_nanos: u64,
    pub(crate) system_nanos: u64,
    /// Of the largest of them.
    pub(crate) peak_bytes: u64,
}

/// What the kernel recorded about one of a command's tasks, whose id it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(has_perf), expect(dead_code))]
pub(crate) enum TaskRecord {
    Started,
    Executed(u32),
    MappedCode(u32),
    /// The task has exited, or its events were taken off it.
    Ended(u32),
    /// Records may have been dropped.
    Overflow,
}

/// Whose records are kept. The tasks that they start are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Followed<'a> {
    /// The next command that this thread starts, from its exec on.
    NextCommand,
    /// Threads that are running already.
    Threads(&'a [u32]),
}
