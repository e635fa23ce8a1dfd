//! Noticing that the kernel took the counters off a program.
//!
//! The kernel does that silently when it executes a program that is set-uid, set-gid, has file
//! capabilities or is not readable.

use std::time::Duration;

use pmcount::__program::counts_only_user_mode;
use pmcount::{Counts, Event, Group};

use super::{events, process};

pub const CAUSE: &str = "the kernel drops the counters of a program that is set-uid or set-gid, \
                         has file capabilities, or may not be read";

/// The kernel's own account is coarse, and includes each process's exit, which no counter sees.
const SLACK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coverage {
    NoSignOfLoss,
    /// The command used much more CPU time than was counted.
    Partial,
    /// Not one instruction of the command was watched.
    Nothing,
}

/// Two events whose counts can be checked, opened beside the user's for one run.
pub struct Witness {
    group: Group,
    user_time_before: Duration,
}

impl Witness {
    pub fn open() -> pmcount::Result<Self> {
        let events = [Event::PAGE_FAULTS, Event::TASK_CLOCK];
        Ok(Self {
            group: events::of_command(events).optional(events).group()?,
            user_time_before: process::user_time_of_children(),
        })
    }

    /// How much of the run `asked_for` covers, once the command has been waited for.
    pub fn coverage(&self, asked_for: &Counts) -> pmcount::Result<Coverage> {
        if asked_for.iter().all(|(event, _)| event == Event::WALL_TIME) {
            return Ok(Coverage::NoSignOfLoss);
        }
        let counts = self.group.read()?;
        let used = process::user_time_of_children().saturating_sub(self.user_time_before);
        let counted = counts[1].value().map(Duration::from_nanos);
        // Fetching a program's first instruction is a page fault, unless a tracer has read it first.
        let ran_in_user_mode = (asked_for.iter())
            .any(|(event, count)| counts_only_user_mode(event) && count.estimate() > Some(0));
        Ok(if counts[0].value() == Some(0) && !ran_in_user_mode {
            Coverage::Nothing
        } else if counted.is_some_and(|counted| used > counted + counted / 2 + SLACK) {
            Coverage::Partial
        } else {
            Coverage::NoSignOfLoss
        })
    }
}
