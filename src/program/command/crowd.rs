//! Waiting for the events of very many threads.
//!
//! To wait for any thread, the kernel looks at every one. So among many, the likely ones are asked
//! first. A SIGCHLD names the next, and a sweep finds those whose signals were merged with another.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ahash::AHashSet;

use crate::sys::Errno;
use crate::sys::trace::{ChildSignals, TraceEvent, Tracee, poll, wait_for_any};

/// With fewer threads, the kernel is quicker.
const MANY: usize = 200;
const LIKELY: usize = 8;
/// Sweeps take at most one part in this many of the time, and less while other events keep coming.
const IDLE_SWEEP_SHARE: u32 = 8;
const BUSY_SWEEP_SHARE: u32 = 32;
const QUIET: Duration = Duration::from_micros(500);
const SPINNING: Duration = Duration::from_micros(40);
const MOST_VAIN_SPINS: u32 = 6;

#[derive(Default)]
pub(super) struct Crowd {
    /// Some may have gone since their last event.
    threads: AHashSet<Tracee>,
    /// The latest comes first.
    likely: VecDeque<Tracee>,
    pub found: VecDeque<(Tracee, TraceEvent)>,
    signals: Option<ChildSignals>,
    /// When it began, and how long it took.
    last_sweep: Option<(Instant, Duration)>,
    waits: u64,
    /// How many spins in a row have found nothing. Each makes the next half as likely.
    vain_spins: u32,
}

impl Crowd {
    /// Call it for a thread that is about to have an event.
    pub fn expect(&mut self, thread: Tracee) {
        self.threads.insert(thread);
        self.likely.retain(|it| *it != thread);
        self.likely.truncate(LIKELY - 1);
        self.likely.push_front(thread);
    }

    /// Call it for a thread that is about to sleep, so that it is the first to make room.
    pub fn expect_less(&mut self, thread: Tracee) {
        self.likely.retain(|it| *it != thread);
        self.likely.push_back(thread);
    }

    pub fn forget(&mut self, thread: Tracee) {
        self.threads.remove(&thread);
        self.likely.retain(|it| *it != thread);
    }

    /// The next event, if there is one already.
    pub fn poll(&mut self) -> Result<Option<(Tracee, TraceEvent)>, Errno> {
        (self.found.pop_front()).map_or_else(|| poll(None), |it| Ok(Some(it)))
    }

    pub fn wait(&mut self) -> Result<(Tracee, TraceEvent), Errno> {
        let event = self.found.pop_front().or_else(|| self.spin());
        let event = event.or_else(|| self.wait_among_many());
        let event = event.map_or_else(wait_for_any, Ok)?;
        self.expect(event.0);
        Ok(event)
    }

    /// One stop often follows another at once, and waking a CPU that has gone idle takes longer than that.
    fn spin(&mut self) -> Option<(Tracee, TraceEvent)> {
        self.waits += 1;
        (self.waits.trailing_zeros() >= self.vain_spins).then_some(())?;
        let (end, mut event) = (Instant::now() + SPINNING, None);
        while event.is_none() && Instant::now() < end {
            event = match self.threads.len() {
                MANY.. => self.likely.iter().rev().find_map(event_of),
                _ => poll(None).ok()?,
            };
        }
        self.vain_spins = event.map_or((self.vain_spins + 1).min(MOST_VAIN_SPINS), |_| 0);
        event
    }

    /// `None` if the threads are few, or have all been quiet for a while.
    fn wait_among_many(&mut self) -> Option<(Tracee, TraceEvent)> {
        (self.threads.len() >= MANY).then_some(())?;
        let signals = self.signals.get_or_insert_with(ChildSignals::hold);
        let (start, length) = self.last_sweep.unwrap_or((Instant::now(), Duration::ZERO));
        while start.elapsed() < length * BUSY_SWEEP_SHARE {
            let left = (length * IDLE_SWEEP_SHARE).saturating_sub(start.elapsed());
            if let Some(event) = self.likely.iter().rev().find_map(event_of) {
                return Some(event);
            }
            let Some(named) = signals.wait(left.max(QUIET)) else {
                break;
            };
            if let Some(event) = event_of(&named) {
                return Some(event);
            }
        }
        let start = Instant::now();
        (self.threads).retain(|it| {
            poll(Some(*it))
                .map(|event| self.found.extend(event))
                .is_ok()
        });
        self.last_sweep = Some((start, start.elapsed()));
        self.found.pop_front()
    }
}

pub(super) fn event_of(thread: &Tracee) -> Option<(Tracee, TraceEvent)> {
    poll(Some(*thread)).ok()?
}
