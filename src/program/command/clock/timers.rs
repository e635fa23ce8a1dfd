//! The timers that a command has set.
//!
//! The kernel runs them in real time. A program can learn of an expiry in many ways, so the clock
//! does not follow those. It catches up with the expired timers before the program can read it.

use std::ffi::c_int;

use ahash::AHashMap;

use super::calls::{TimerId, clock_of_descriptor};
use crate::sys::trace::Tracee;

/// A timer, and the process that has it.
pub(super) type TimerKey = (Tracee, TimerId);

#[derive(Default)]
pub(super) struct Timers {
    /// The clock on which each POSIX timer was created.
    posix_clocks: AHashMap<TimerKey, c_int>,
    armed: AHashMap<TimerKey, Armed>,
}

pub(super) struct Armed {
    /// The thread that set the timer. If each thread has its own clock, only that one's advances.
    pub setter: Tracee,
    /// The next expiry, on the counting clock and on the real one.
    pub deadline: u64,
    pub real_deadline: u64,
    pub interval: u64,
}

impl Timers {
    pub fn create(&mut self, key: TimerKey, clock: c_int) {
        self.posix_clocks.insert(key, clock);
    }

    pub fn delete(&mut self, key: TimerKey) {
        self.posix_clocks.remove(&key);
        self.armed.remove(&key);
    }

    /// `None` if there is no such timer. `member` is any living thread of its process.
    pub fn clock_of(&self, key: TimerKey, member: Tracee) -> Option<c_int> {
        match key.1 {
            TimerId::Descriptor(descriptor) => clock_of_descriptor(member, descriptor),
            TimerId::Posix(_) => self.posix_clocks.get(&key).copied(),
            TimerId::Alarm => Some(libc::CLOCK_MONOTONIC),
        }
    }

    pub fn set(&mut self, key: TimerKey, armed: Option<Armed>) {
        match armed {
            Some(armed) => self.armed.insert(key, armed),
            None => self.armed.remove(&key),
        };
    }

    /// Whether a timer could expire unseen. An alarm cannot, because its signal stops a thread.
    pub fn need_watching(&self) -> bool {
        self.armed.keys().any(|key| key.1 != TimerId::Alarm)
    }

    /// Tells `expired` the setter and the latest deadline of each timer that has expired by now.
    pub fn expire(&mut self, real_now: u64, mut expired: impl FnMut(Tracee, u64)) {
        self.armed.retain(|&(process, id), timer| {
            let Some(late) = real_now.checked_sub(timer.real_deadline) else {
                return true;
            };
            if matches!(id, TimerId::Descriptor(it) if clock_of_descriptor(process, it).is_none()) {
                return false;
            }
            let skipped = late - late.checked_rem(timer.interval).unwrap_or(late);
            expired(timer.setter, timer.deadline.saturating_add(skipped));
            let step = skipped.saturating_add(timer.interval);
            timer.deadline = timer.deadline.saturating_add(step);
            timer.real_deadline = timer.real_deadline.saturating_add(step);
            timer.interval != 0
        });
    }

    pub fn forget(&mut self, process: Tracee) {
        self.posix_clocks.retain(|key, _| key.0 != process);
        self.armed.retain(|key, _| key.0 != process);
    }
}
