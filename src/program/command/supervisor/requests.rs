//! Translating for threads that have not stopped.
//!
//! A thread that needs one copy mostly needs another within microseconds. So after a stop, the
//! supervisor watches that thread's requests for a while, and does not sleep.

use std::thread;
use std::time::{Duration, Instant};

use super::state::{Phase, Supervisor};
use crate::program::command::cache::ThreadCache;
use crate::sys::Errno;
use crate::sys::trace::{TraceEvent, Tracee};

/// Looking for events takes as long as an answer. So it is done in a lull, or when it is overdue.
const LULL: Duration = Duration::from_micros(15);
const OVERDUE: Duration = Duration::from_micros(200);

impl Supervisor {
    /// Answers requests until there is an event.
    pub(super) fn next_event(&mut self) -> Result<(Tracee, TraceEvent), Errno> {
        while self.pacing.pause_overdue() || self.listening.is_active() {
            if let Some(event) = self.tracer.next_if_ready()? {
                return Ok(event);
            }
            // The thread may be waiting for this very CPU.
            thread::yield_now();
            let mut now = Instant::now();
            let (mut lull, overdue) = (now + LULL, now + OVERDUE);
            while now < lull.min(overdue) {
                let has_answered = self.answer_requests(now);
                now = Instant::now();
                if has_answered {
                    lull = now + LULL;
                }
            }
        }
        self.tracer.next()
    }

    /// Returns whether it has answered any.
    fn answer_requests(&mut self, now: Instant) -> bool {
        let executions = &mut self.outcome.executions;
        let answer = |id| {
            self.threads.get(&id).is_some_and(|thread| {
                matches!(thread.phase, Phase::InCache)
                    && thread.cache().has_request()
                    && thread.fill_cache(id, executions, self.is_posing, None, ThreadCache::answer)
            })
        };
        self.listening.poll(now, answer, |id| {
            if let Some(thread) = self.threads.get(&id) {
                thread.cache().set_heard(false);
            }
        })
    }
}
