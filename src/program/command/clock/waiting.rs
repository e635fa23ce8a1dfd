//! Making sleeps, timeouts and timers work on a clock that stands still while threads wait.

use std::ffi::c_int;
use std::io;
use std::time::SystemTime;

use ahash::AHashMap;

use super::calls::{
    ClockId, ClockRequest, Format, MILLISECOND, Timeout, TimeoutOrigin, TimerId, TimerSetting,
    Wait, is_cpu_time, timespec,
};
use super::profiles::Profiles;
use super::readings::{ClockCounts, Readings};
use super::timers::{Armed, Timers};
use crate::event::Event;
use crate::program::command::process;
use crate::program::command::types::ClockReport;
use crate::sys::trace::{Call, Tracee};
use crate::sys::{Errno, monotonic_nanos};

/// How much longer than its timeout a wait may take, so that the clock need not be advanced.
const PATIENCE: u64 = 100 * MILLISECOND;
/// A shorter call may not have blocked at all, since its two stops can take this long.
const BLOCKED: u64 = 2 * MILLISECOND;
/// How far below the stack pointer a converted time goes, which is past x86's red zone.
const BELOW_STACK: u64 = 128 + 2 * Format::BYTES;

pub(in crate::program::command) struct Clock<C> {
    pub readings: Readings<C>,
    /// `None` if a watcher moves the clock.
    event: Option<Event>,
    threads: AHashMap<Tracee, ThreadClock>,
    timers: Timers,
    profiles: Profiles,
    unmarked_profile: Option<String>,
}

#[derive(Default)]
struct ThreadClock {
    /// The call that it is in, if that concerns the clock.
    request: Option<ClockRequest>,
    /// That call's arguments, if they have been replaced.
    original: Option<[u64; 6]>,
    /// Its present wait, or its last one if that has not run out.
    waiting: Option<Waiting>,
}

#[derive(Clone, Copy)]
struct Waiting {
    wait: Wait,
    length: u64,
    deadline: u64,
    real_start: u64,
    /// A program that is woken early waits again for the same deadline, and the clock has hardly
    /// moved. These are the deadline of the first such wait, and the real time spent in them all.
    first_deadline: u64,
    blocked: u64,
    /// Once the wait has run out, the real time at which the thread goes on in any case.
    held_until: Option<u64>,
}

/// What becomes of a thread that has stopped at the end of a call.
#[derive(PartialEq, Eq)]
pub(in crate::program::command) enum WaitEnding {
    GoesOn,
    /// Its wait has run out in real time, but other threads are still bringing the clock to the
    /// deadline. An advance would add to what they measure, so ask again a little later.
    IsHeld,
}

impl<C: ClockCounts> Clock<C> {
    pub fn new(readings: Readings<C>, event: Option<Event>) -> Self {
        Self {
            event,
            readings,
            threads: AHashMap::new(),
            timers: Timers::default(),
            profiles: Profiles::default(),
            unmarked_profile: None,
        }
    }

    /// Call it for each new thread or program, with what its clock is to show at first.
    pub fn add(&mut self, id: Tracee, reading: u64) {
        self.threads.insert(id, ThreadClock::default());
        self.readings.start_at(id, reading);
    }

    pub fn forget(&mut self, id: Tracee) {
        self.threads.remove(&id);
        self.readings.forget(id);
        self.timers.forget(id);
        self.finish_profiles(id);
    }

    pub fn report(self) -> ClockReport {
        ClockReport {
            waited: self.readings.waited(),
            unmarked_profile: self.unmarked_profile,
        }
    }

    fn finish_profiles(&mut self, process: Tracee) {
        let finished = (self.event).map_or(Ok(()), |it| self.profiles.finish(process, it));
        self.note_failure(finished);
    }

    fn note_failure(&mut self, marking: io::Result<()>) {
        if let Err(error) = marking {
            self.unmarked_profile = Some(error.to_string());
        }
    }

    /// Advances the clock for the timers that have expired. Call it before a read or a signal.
    pub fn catch_up(&mut self) {
        let (readings, threads) = (&mut self.readings, &self.threads);
        self.timers.expire(monotonic_nanos(), |setter, deadline| {
            if !readings.is_per_thread() || threads.contains_key(&setter) {
                readings.advance_to(setter, deadline);
            }
        });
        readings.counts.see_every_read(self.timers.need_watching());
    }

    /// The thread has stopped at the start of a call.
    pub fn begin_call(&mut self, id: Tracee, call: &Call) -> Result<(), Errno> {
        let request = ClockRequest::of(id, call);
        let mut converted = *call;
        let mut waiting = self.threads.get(&id).and_then(|it| it.waiting);
        match request {
            Some(ClockRequest::Wait(wait)) => {
                waiting = self.begin_wait(id, &mut converted, wait, waiting)
            }
            Some(ClockRequest::Restart) => {
                waiting = waiting.map(|it| Waiting {
                    real_start: monotonic_nanos(),
                    length: it.deadline.saturating_sub(self.readings.monotonic(id)),
                    ..it
                })
            }
            Some(ClockRequest::SetTimer(setting)) => {
                _ = self.set_timer(id, &mut converted, setting)
            }
            Some(ClockRequest::DeleteTimer(timer)) => {
                self.timers.delete((process::leader(id), timer))
            }
            Some(ClockRequest::Exit) => self.finish_profiles(process::leader(id)),
            _ => {}
        }
        let original = (converted.arguments != call.arguments).then_some(call.arguments);
        let thread = ThreadClock {
            request,
            original,
            waiting,
        };
        self.threads.insert(id, thread);
        original.map_or(Ok(()), |_| id.set_arguments(&converted.arguments))
    }

    /// The call that the thread is in, if that concerns the clock.
    pub fn request_of(&self, id: Tracee) -> Option<ClockRequest> {
        self.threads.get(&id)?.request
    }

    /// The thread has stopped at the end of a call.
    pub fn end_call(&mut self, id: Tracee, result: i64) -> Result<WaitEnding, Errno> {
        let original = self.threads.get_mut(&id).and_then(|it| it.original.take());
        original.map_or(Ok(()), |arguments| id.set_arguments(&arguments))?;
        match self.request_of(id) {
            None => return Ok(WaitEnding::GoesOn),
            Some(ClockRequest::Wait(_) | ClockRequest::Restart) if self.end_wait(id, result) => {
                return Ok(WaitEnding::IsHeld);
            }
            Some(ClockRequest::CreateTimer { clock, id_address }) if result == 0 => {
                let timer = TimerId::Posix(id.peek(id_address)? as c_int);
                self.timers.create((process::leader(id), timer), clock);
            }
            Some(ClockRequest::CreateFile) if result >= 0 && self.event.is_some() => {
                let noticed = self.profiles.notice(id, result as c_int);
                self.note_failure(noticed);
            }
            Some(_) => {}
        }
        self.threads.entry(id).or_default().request = None;
        self.catch_up();
        Ok(WaitEnding::GoesOn)
    }

    /// `None` if the wait does not move the monotonic clock, or if the kernel will refuse it.
    fn begin_wait(
        &mut self,
        id: Tracee,
        call: &mut Call,
        wait: Wait,
        last: Option<Waiting>,
    ) -> Option<Waiting> {
        let (now, real_start) = (self.readings.monotonic(id), monotonic_nanos());
        let length = match (wait.timeout, wait.origin) {
            (Timeout::Nanoseconds(length), _) => length,
            (Timeout::Pointer(at, format), TimeoutOrigin::Now) => {
                format.read(id, call.arguments[at])?
            }
            (
                Timeout::Pointer(at, format),
                TimeoutOrigin::Fixed(clock) | TimeoutOrigin::Flagged(clock),
            ) => {
                let deadline = format.read(id, call.arguments[at])?;
                let left = self.time_until(id, clock, deadline, now)?;
                if ClockId::of(clock, id).is_some() {
                    let time = match wait.origin {
                        TimeoutOrigin::Fixed(_) => real_start.saturating_add(left),
                        _ => {
                            // The absolute form leaves the remainder alone.
                            call.arguments[3] = 0;
                            call.arguments[1] &= !(libc::TIMER_ABSTIME as u64);
                            left
                        }
                    };
                    call.arguments[at] = put_below_stack(id, call, &[time])?;
                }
                (!is_cpu_time(clock, id)).then_some(left)?
            }
        };
        let deadline = now.saturating_add(length);
        // Some timeouts are rounded to milliseconds.
        let last = last.filter(|it| it.first_deadline.abs_diff(deadline) <= MILLISECOND);
        Some(Waiting {
            wait,
            length,
            deadline,
            real_start,
            first_deadline: last.map_or(deadline, |it| it.first_deadline),
            blocked: last.map_or(0, |it| it.blocked),
            held_until: None,
        })
    }

    /// Returns whether the thread is held.
    fn end_wait(&mut self, id: Tracee, result: i64) -> bool {
        let Some(mut waiting) = self.threads.get_mut(&id).and_then(|it| it.waiting.take()) else {
            return false;
        };
        let real_now = monotonic_nanos();
        let spent = real_now - waiting.real_start;
        let grace = waiting.length.saturating_add(PATIENCE);
        if waiting.held_until.is_none() && spent >= BLOCKED {
            waiting.blocked += spent;
        }
        let has_run_out = result == waiting.wait.timed_out || waiting.blocked >= grace;
        if has_run_out {
            let limit = *(waiting.held_until).get_or_insert(real_now.saturating_add(grace));
            let is_early = self.readings.monotonic(id) < waiting.deadline;
            if !(is_early && real_now < limit && self.are_others_moving_it(id)) {
                self.readings.advance_to(id, waiting.deadline);
                return false;
            }
        } else if waiting.wait.tells_rest && is_interruption(result) {
            // The program will wait only for the rest, so the clock must show the part that is over.
            let rest = waiting.length.saturating_sub(spent);
            self.readings.advance_to(id, waiting.deadline - rest);
        }
        self.threads.entry(id).or_default().waiting = Some(waiting);
        has_run_out
    }

    /// Whether a sleep goes on while other threads are at work.
    pub fn waits_for_busy_threads(&self) -> bool {
        self.event.is_some() && !self.readings.is_per_thread()
    }

    fn are_others_moving_it(&self, id: Tracee) -> bool {
        let is_held =
            |thread: &ThreadClock| thread.waiting.is_some_and(|it| it.held_until.is_some());
        let mut others = (self.threads.iter()).filter(|(other, it)| **other != id && !is_held(it));
        self.waits_for_busy_threads() && others.any(|(other, _)| process::is_busy(*other))
    }

    /// `None` if the kernel will refuse the call.
    fn set_timer(&mut self, id: Tracee, call: &mut Call, setting: TimerSetting) -> Option<()> {
        let key = (process::leader(id), setting.timer);
        let clock = self.timers.clock_of(key, id)?;
        let (now, real_now) = (self.readings.monotonic(id), monotonic_nanos());
        let (interval, left) = match setting.times {
            Timeout::Nanoseconds(left) => (0, left),
            Timeout::Pointer(at, format) => {
                let interval = format.read(id, call.arguments[at])?;
                let mut left = format.read(id, call.arguments[at] + Format::BYTES)?;
                if setting.is_absolute && left != 0 {
                    // A time of 0 would disarm the timer.
                    left = self.time_until(id, clock, left, now)?.max(1);
                    if ClockId::of(clock, id).is_some() {
                        call.arguments[at] = put_below_stack(id, call, &[interval, left])?;
                        call.arguments[1] &= !(libc::TIMER_ABSTIME as u64);
                    }
                }
                (interval, left)
            }
        };
        let armed = (left != 0 && !is_cpu_time(clock, id)).then(|| Armed {
            setter: id,
            deadline: now.saturating_add(left),
            real_deadline: real_now.saturating_add(left),
            interval,
        });
        // The setting that this one replaces may have expired.
        self.catch_up();
        self.timers.set(key, armed);
        self.catch_up();
        Some(())
    }

    /// `now` is the caller's reading of the monotonic clock.
    fn time_until(&self, id: Tracee, clock: c_int, deadline: u64, now: u64) -> Option<u64> {
        let reading = match ClockId::of(clock, id) {
            Some(ClockId::Monotonic) => now,
            Some(cpu_time) => self.readings.read(cpu_time, id)?,
            None if [libc::CLOCK_REALTIME, libc::CLOCK_REALTIME_ALARM].contains(&clock) => {
                SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos() as u64
            }
            None => return None,
        };
        Some(deadline.saturating_sub(reading))
    }
}

/// Returns the address of the times. The program's own may be read-only, or shared with a thread.
fn put_below_stack(id: Tracee, call: &Call, times: &[u64]) -> Option<u64> {
    let start = call.stack_pointer.checked_sub(BELOW_STACK)? & !7;
    let words = times.iter().flat_map(|time| timespec(*time));
    for (address, word) in (start..).step_by(8).zip(words) {
        id.poke(address, word).ok()?;
    }
    Some(start)
}

/// Whether a result is `EINTR`, or one of the codes with which the kernel may restart a call.
fn is_interruption(result: i64) -> bool {
    result == -i64::from(libc::EINTR) || (-516..=-512).contains(&result)
}
