//! Noticing that the kernel took the counters off a program.
//!
//! The kernel does that silently when it executes a program that is set-uid, set-gid, has file
//! capabilities or is not readable.

use std::time::Duration;

use pmcount::__program::{counts_only_user_mode, is_usage};
use pmcount::{Count, Counter, Event, Group};

use super::process;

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
        let of_command = Counter::builder(events).inherit(true).enable_on_exec(true);
        Ok(Self {
            group: of_command.multiplex(true).optional(events).group()?,
            user_time_before: process::user_time_of_children(),
        })
    }

    /// How much of the run the counts of `events` cover, once the command has been waited for.
    pub fn coverage(&self, events: &[Event], asked_for: &[Count]) -> pmcount::Result<Coverage> {
        if events
            .iter()
            .all(|&event| event == Event::WALL_TIME || is_usage(event))
        {
            return Ok(Coverage::NoSignOfLoss);
        }
        let counts = self.group.read()?;
        let used = process::user_time_of_children().saturating_sub(self.user_time_before);
        let counted = counts[1].value().map(Duration::from_nanos);
        // Fetching a program's first instruction is a page fault, unless a tracer has read it first.
        let ran_in_user_mode = (events.iter().zip(asked_for))
            .any(|(&event, count)| counts_only_user_mode(event) && count.estimate() > Some(0));
        Ok(if counts[0].value() == Some(0) && !ran_in_user_mode {
            Coverage::Nothing
        } else if counted.is_some_and(|counted| used > counted + counted / 2 + SLACK) {
            Coverage::Partial
        } else {
            Coverage::NoSignOfLoss
        })
    }
}
