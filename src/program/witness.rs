//! Finding out whether the kernel's counters saw all of a command.
//!
//! The kernel silently takes the counters off a task that executes a program which is set-uid or
//! set-gid, has file capabilities or is not readable. Its records then show the task's end straight
//! after the exec, before any of the program is mapped.

use std::collections::HashSet;
use std::io::{self, PipeWriter};
use std::panic;
use std::thread::{self, JoinHandle};

use crate::sys::launch::{Followed, TaskLog, TaskRecord};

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
    /// The kernel's records are not all there.
    Unknown,
}

/// Follows a command or running threads.
pub struct Witness {
    is_command: bool,
    running: PipeWriter,
    records: JoinHandle<Vec<TaskRecord>>,
}

impl Witness {
    /// `cpus` are all that are online.
    pub fn open(followed: Followed<'_>, cpus: &[u32]) -> io::Result<Self> {
        let log = TaskLog::open(followed, cpus)?;
        let (until_ended, running) = io::pipe()?;
        let records = thread::Builder::new().spawn(move || log.collect(&until_ended))?;
        Ok(Self {
            is_command: followed == Followed::NextCommand,
            running,
            records,
        })
    }

    /// Call it once the command has been waited for, and before its counters are read.
    pub fn coverage(self) -> Coverage {
        drop(self.running);
        let records = self.records.join();
        let records = records.unwrap_or_else(|payload| panic::resume_unwind(payload));
        match (coverage_of(&records), self.is_command) {
            // Threads that were running already have run code, and need not end.
            (Coverage::Nothing, false) => Coverage::LostProgram,
            (Coverage::LeftRunning, false) => Coverage::Whole,
            (coverage, _) => coverage,
        }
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
