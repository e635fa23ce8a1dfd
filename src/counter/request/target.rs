//! Whose events are counted.

use std::fmt;

/// What a [`Counter`](crate::Counter) or [`Group`](crate::Group) watches.
///
/// [`Builder::inherit`](crate::Builder::inherit) adds the threads and processes that the target
/// starts later.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Target {
    /// The thread that opens the handle.
    #[default]
    ThisThread,
    /// Every thread of this process, whether it is running already or starts later.
    ThisProcess,
    /// The thread with this kernel id, in any process.
    Thread(u32),
    /// Every thread of the process with this id, whether it is running already or starts later.
    Process(u32),
    /// Whatever runs on the CPU with this number. This needs `CAP_PERFMON`, or a
    /// `kernel.perf_event_paranoid` of 0 or less.
    Cpu(u32),
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ThisThread => f.write_str("this thread"),
            Self::ThisProcess => f.write_str("this process"),
            Self::Thread(id) => write!(f, "thread {id}"),
            Self::Process(id) => write!(f, "process {id}"),
            Self::Cpu(number) => write!(f, "CPU {number}"),
        }
    }
}

/// Whose work is counted beside that of the thread that measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reach {
    pub running_threads: bool,
    pub new_threads: bool,
    pub new_children: bool,
}
