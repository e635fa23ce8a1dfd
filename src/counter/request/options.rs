//! What a builder collects: events, options, and whose events are counted.

use std::fmt;

use crate::error::Error;
use crate::event::{Braces, Event};
use crate::sys::Fence;

/// An event and whether the machine may lack it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestedEvent {
    pub event: Event,
    pub optional: bool,
    /// The `{...}` that it was written in.
    pub braces: Option<Braces>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub target: Target,
    pub inherit: bool,
    /// Whether `inherit` was turned off by name, so that a benchmark wants its own thread alone.
    pub declines_inherit: bool,
    pub enable_on_exec: bool,
    pub multiplex: bool,
    pub fence: Fence,
    pub require_rdpmc: bool,
    pub pin_to_core_type: bool,
    pub irq_event: Option<u64>,
    pub step_limit: Option<u64>,
    pub calls: bool,
    /// Why `first_of` or `PMCOUNT_EVENT` left other events out. The handle reports these.
    pub passed_over: Vec<Error>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HandleKind {
    Counter,
    Group,
    Reader,
    GroupReader,
}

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
