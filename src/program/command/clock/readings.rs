//! What each counting clock shows.

use ahash::AHashMap;

use super::calls::{ClockId, SECOND, timespec};
use crate::sys::Errno;
use crate::sys::trace::Tracee;

/// Where the monotonic clock starts. It is the same in every run, because the work of formatting
/// or converting a time depends on its value, and it leaves room to subtract a few minutes.
const START: u64 = 1000 * SECOND;

/// What a back end has counted so far. `None` stands for a task that is not the command's.
pub(in crate::program::command) trait ClockCounts {
    /// The sum over all threads, living or ended. It must never fall.
    fn of_command(&self) -> u64;
    fn of_process(&self, member: Tracee) -> Option<u64>;
    fn of_thread(&self, thread: Tracee) -> Option<u64>;
    /// The thread has ended, or has been let go.
    fn forget(&mut self, thread: Tracee);

    /// For a back end whose threads read without it: the monotonic clock now adds this to the count.
    fn show_offset(&self, _thread: Tracee, _offset: u64) {}
    /// For the same: whether [`Clock::catch_up`](super::Clock::catch_up) must come before each read.
    fn see_every_read(&self, _must_see: bool) {}
}

pub(in crate::program::command) struct Readings<C> {
    pub counts: C,
    /// If each thread has a monotonic clock of its own, what that adds to the thread's count.
    own_offsets: Option<AHashMap<Tracee, u64>>,
    /// The sum of all advances.
    waited: u64,
}

impl<C: ClockCounts> Readings<C> {
    pub fn new(counts: C, is_per_thread: bool) -> Self {
        Self {
            counts,
            own_offsets: is_per_thread.then(AHashMap::new),
            waited: 0,
        }
    }

    pub fn is_per_thread(&self) -> bool {
        self.own_offsets.is_some()
    }

    pub fn waited(&self) -> u64 {
        self.waited
    }

    /// What the monotonic clock adds to the count, as `thread` sees it.
    pub fn offset(&self, thread: Tracee) -> u64 {
        match &self.own_offsets {
            Some(offsets) => offsets.get(&thread).copied().unwrap_or(START),
            None => START.saturating_add(self.waited),
        }
    }

    pub fn monotonic(&self, thread: Tracee) -> u64 {
        let count = match self.is_per_thread() {
            true => self.counts.of_thread(thread).unwrap_or(0),
            false => self.counts.of_command(),
        };
        count.wrapping_add(self.offset(thread))
    }

    pub fn read(&self, clock: ClockId, reader: Tracee) -> Option<u64> {
        match clock {
            ClockId::Monotonic => Some(self.monotonic(reader)),
            ClockId::Process(member) => self.counts.of_process(member),
            ClockId::Thread(thread) => self.counts.of_thread(thread),
        }
    }

    /// Writes a reading where `clock_gettime` would. `Ok(false)` leaves the answer to the kernel.
    pub fn answer(&self, clock: ClockId, reader: Tracee, into: u64) -> Result<bool, Errno> {
        let Some(reading) = self.read(clock, reader) else {
            return Ok(false);
        };
        match reader.write(into, &timespec(reading)) {
            Err(Errno(libc::EFAULT)) => Ok(false),
            written => written.map(|()| true),
        }
    }

    /// Has a thread's own clock go on from `reading`, which is its creator's or its last program's.
    pub fn start_at(&mut self, thread: Tracee, reading: u64) {
        let count = self.counts.of_thread(thread).unwrap_or(0);
        if let Some(offsets) = &mut self.own_offsets {
            offsets.insert(thread, reading.wrapping_sub(count));
        }
    }

    /// Moves the monotonic clock that `thread` sees to `deadline`, unless it is past that.
    pub(super) fn advance_to(&mut self, thread: Tracee, deadline: u64) {
        let advance = deadline.saturating_sub(self.monotonic(thread));
        self.waited = self.waited.saturating_add(advance);
        if let Some(offsets) = &mut self.own_offsets {
            let offset = offsets.entry(thread).or_insert(START);
            *offset = offset.wrapping_add(advance);
        }
        self.counts.show_offset(thread, self.offset(thread));
    }

    pub(super) fn forget(&mut self, thread: Tracee) {
        self.counts.forget(thread);
        self.own_offsets.as_mut().map(|it| it.remove(&thread));
    }
}
