//! Finding out whether the kernel's counters saw all of a command.
//!
//! The kernel silently takes the counters off a task that executes a program which is set-uid or
//! set-gid, has file capabilities or is not readable. Its records then show the task's end straight
//! after the exec, before any of the program is mapped.

use std::collections::HashSet;
use std::io::{self, PipeWriter};
use std::panic;
use std::thread::{self, JoinHandle};

use crate::sys::launch::{TaskLog, TaskRecord};

/// How much of a command its counts cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// Every task, to its end.
    Whole,
    /// The command's own program lost its counters.
    Nothing,
    /// A program that the command started lost its counters.
    LostProgram,
    /// Something that the command started was still running at its end.
    LeftRunning,
    /// The kernel dropped some of its records.
    Unknown,
}

/// Follows the next command that this thread starts.
pub struct Witness {
    running: PipeWriter,
    records: JoinHandle<Vec<TaskRecord>>,
}

impl Witness {
    /// `cpus` are all that are online.
    pub fn open(cpus: &[u32]) -> io::Result<Self> {
        let log = TaskLog::open(cpus).map_err(|errno| io::Error::from_raw_os_error(errno.0))?;
        let (until_ended, running) = io::pipe()?;
        let records = thread::Builder::new().spawn(move || log.collect(&until_ended))?;
        Ok(Self { running, records })
    }

    /// Call it once the command has been waited for, and before its counters are read.
    pub fn coverage(self) -> Coverage {
        drop(self.running);
        let records = self.records.join();
        coverage_of(&records.unwrap_or_else(|payload| panic::resume_unwind(payload)))
    }
}

fn coverage_of(records: &[TaskRecord]) -> Coverage {
    if records.contains(&TaskRecord::Overflow) {
        return Coverage::Unknown;
    }
    // The command's first task has no record of its start.
    let mut running = i64::from(!records.is_empty());
    let (mut unmapped, mut has_run) = (HashSet::new(), false);
    for record in records {
        match *record {
            TaskRecord::Started => running += 1,
            TaskRecord::Executed(task) => _ = unmapped.insert(task),
            TaskRecord::MappedCode(task) => has_run |= unmapped.remove(&task),
            TaskRecord::Ended(task) if !unmapped.contains(&task) => running -= 1,
            TaskRecord::Ended(_) if has_run => return Coverage::LostProgram,
            TaskRecord::Ended(_) => return Coverage::Nothing,
            TaskRecord::Overflow => {}
        }
    }
    match running {
        ..=0 => Coverage::Whole,
        _ => Coverage::LeftRunning,
    }
}
