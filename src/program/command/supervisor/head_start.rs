//! Letting a new thread run until it sleeps before its creator goes on, so that a profile repeats.
//!
//! Both threads map memory as they start, and the winner of that race would decide every later address.

use std::time::{Duration, Instant};

use crate::program::command::process;
use crate::sys::trace::Tracee;

/// A thread that works for longer has long since started.
const LONGEST: Duration = Duration::from_millis(50);

pub(super) struct HeadStart {
    pub child: Tracee,
    end: Instant,
    was_asleep: bool,
}

impl HeadStart {
    pub fn of(child: Tracee) -> Self {
        Self {
            child,
            end: Instant::now() + LONGEST,
            was_asleep: false,
        }
    }

    /// A thread also sleeps until its worker has woken it, so one look is not enough.
    pub fn is_over(&mut self, awaits_worker: bool) -> bool {
        let is_asleep = !awaits_worker && !process::is_busy(self.child);
        (std::mem::replace(&mut self.was_asleep, is_asleep) && is_asleep)
            || self.end < Instant::now()
    }
}
