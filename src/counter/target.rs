//! Whose events are counted.

use std::fmt;

use super::builder::Options;
use super::kernel_group::Placement;
use super::refusal::Refusal;
use crate::error::Result;
use crate::event::Event;
use crate::sys::{Inherit, Scope};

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

/// Where the target is opened, and its pid if it is a whole process.
pub(super) fn place(options: &Options, event: Event) -> Result<(Placement, Option<i32>)> {
    let target = options.target;
    // The kernel reads 0 as "this thread", and negative ids as "every thread".
    let task = |id| {
        i32::try_from(id)
            .ok()
            .filter(|id| *id > 0)
            .ok_or_else(|| Refusal::NoSuchProcess(target).of(event))
    };
    let (scope, whole_process) = match target {
        Target::ThisThread => (Scope::ThisThread, None),
        Target::ThisProcess => (Scope::ThisThread, Some(task(std::process::id())?)),
        Target::Thread(id) => (Scope::Thread(task(id)?), None),
        Target::Process(id) => (Scope::Thread(task(id)?), Some(task(id)?)),
        Target::Cpu(number) => {
            let number =
                i32::try_from(number).map_err(|_| Refusal::NoSuchCpu(target, None).of(event))?;
            (Scope::Cpu(number), None)
        }
    };
    let inherit = match (options.inherit, whole_process) {
        (true, _) => Inherit::ThreadsAndProcesses,
        (false, Some(_)) => Inherit::Threads,
        (false, None) => Inherit::Nothing,
    };
    Ok((
        Placement {
            target,
            scope,
            inherit,

            enable_on_exec: options.enable_on_exec,
            ..Placement::THIS_THREAD
        },
        whole_process,
    ))
}
