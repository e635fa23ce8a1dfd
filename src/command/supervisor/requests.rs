//! Translating for threads that have not stopped.
//!
//! A thread that needs one copy mostly needs another within microseconds. So after a stop, the
//! supervisor watches that thread's requests for a while, and does not sleep.

use std::thread;
use std::time::{Duration, Instant};

use super::state::{Phase, Supervisor, Thread};
use crate::command::cache::Surroundings;
use crate::sys::Errno;
use crate::sys::trace::{Event, Tracee};

/// How long a thread is listened to after its last request.
const ATTENTION: Duration = Duration::from_millis(3);
/// Looking for events takes as long as an answer. So it is done in a lull, or when it is overdue.
const LULL: Duration = Duration::from_micros(15);
const OVERDUE: Duration = Duration::from_micros(200);

impl Supervisor {
    /// Answers requests until there is an event.
    pub(super) fn next_event(&mut self) -> Result<(Tracee, Event), Errno> {
        while !self.listening.threads.is_empty() {
            if let Some(event) = self.tracer.next_if_ready()? {
                return Ok(event);
            }
            // The thread may be waiting for this very CPU.
            thread::yield_now();
            let start = Instant::now();
            let (mut now, mut last_answer) = (start, start);
            while now - last_answer < LULL && now - start < OVERDUE {
                let has_answered = self.answer_requests(now);
                now = Instant::now();
                if has_answered {
                    last_answer = now;
                }
            }
        }
        self.tracer.next()
    }

    /// Returns whether it has answered any.
    fn answer_requests(&mut self, now: Instant) -> bool {
        let mut has_answered = false;
        self.listening.threads.retain_mut(|(id, last_request)| {
            let Some(thread @ Thread { space, .. }) = self.threads.get(id) else {
                return false;
            };
            let space = &mut *space.borrow_mut();
            let cache = &mut space.caches[thread.cache].1;
            let mut surroundings = Surroundings {
                thread: *id,
                memory: &mut space.memory,
                executions: &mut self.outcome.executions,
                is_posing: self.is_posing,
            };
            let has_asked = matches!(thread.phase, Phase::InCache) && cache.segment.take_request();
            if has_asked && cache.answer(&mut surroundings) {
                (*last_request, has_answered) = (now, true);
            }
            let is_heard = now - *last_request < ATTENTION;
            if !is_heard {
                cache.segment.set_heard(false);
            }
            is_heard
        });
        if has_answered {
            self.listening.after_answer();
        }
        has_answered
    }
}
