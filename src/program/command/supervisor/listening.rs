//! Deciding which threads the supervisor listens to. That pays only while a CPU is to spare.

use std::thread;
use std::time::{Duration, Instant};

use crate::sys::trace::Tracee;

/// How long a thread is listened to after its last request.
const ATTENTION: Duration = Duration::from_millis(3);
const MAX_BACKOFF: u32 = 256;

pub(super) struct Listening {
    /// With one CPU, each side would spin while the other waits for it.
    is_possible: bool,
    /// Each with the time at which listening ends.
    threads: Vec<(Tracee, Instant)>,
    /// When all CPUs are busy, requests go unanswered. Each doubles the number of stops that are not
    /// followed by listening, and each answer halves it.
    backoff: u32,
    stops_to_skip: u32,
}

impl Listening {
    pub fn new() -> Self {
        Self {
            is_possible: thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1),
            threads: Vec::new(),
            backoff: 0,
            stops_to_skip: 0,
        }
    }

    /// Call it when a thread has stopped for a copy. Says whether it is listened to from now on.
    pub fn after_stop(&mut self, id: Tracee, was_unheard: bool) -> bool {
        if was_unheard {
            self.backoff = (2 * self.backoff + 1).min(MAX_BACKOFF);
            self.stops_to_skip = self.backoff / 2;
        }
        let is_heard = self.is_possible && self.stops_to_skip == 0;
        self.stops_to_skip = self.stops_to_skip.saturating_sub(1);
        self.forget(id);
        self.threads
            .extend(is_heard.then(|| (id, Instant::now() + ATTENTION)));
        is_heard
    }

    pub fn forget(&mut self, id: Tracee) {
        self.threads.retain(|it| it.0 != id);
    }

    pub fn is_active(&self) -> bool {
        !self.threads.is_empty()
    }

    /// Tries to `answer` each thread, and calls `hang_up` for those that have long been silent.
    /// Returns whether any was answered.
    pub fn poll(
        &mut self,
        now: Instant,
        mut answer: impl FnMut(Tracee) -> bool,
        mut hang_up: impl FnMut(Tracee),
    ) -> bool {
        let mut has_answered = false;
        self.threads.retain_mut(|(id, end)| {
            if answer(*id) {
                (*end, has_answered) = (now + ATTENTION, true);
            } else if now >= *end {
                hang_up(*id);
            }
            now < *end
        });
        if has_answered {
            self.backoff /= 2;
        }
        has_answered
    }
}
