//! Noticing work that a region hands to threads or processes which are not counted.
//!
//! Their CPU time shows that they worked during a region, but not that the region was the cause. So a
//! suspect is watched while this thread sleeps, and what it does anyway is not held against it. Off
//! the main thread, as under `cargo test`, unrelated threads come and go. There, only work that the
//! regions waited for is held against them.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{process, thread};

use crate::counter::{Builder, Reach, Target};
use crate::sys::{self, CpuClock, procfs};

/// Work is negligible up to this fraction of the CPU time of the measuring thread.
const NEGLIGIBLE_SHARE: u64 = 100;
/// More than a timer's tick takes. Less work is noticed only if it recurs in half of the regions.
const ONE_OFF_NANOS: u64 = 500_000;
/// How many times its usual rate a suspect must work at during the regions.
const RATE_FACTOR: u128 = 4;
/// A suspect is busy by itself if it uses this fraction of a CPU while we sleep.
const BUSY_SHARE: u64 = 10;
const SHORTEST_PAUSE_NANOS: u64 = 20_000_000;
const LONGEST_PAUSE_NANOS: u64 = 250_000_000;
/// An idle worker spins for a while before it sleeps, and on a busy machine that takes long.
const SETTLING_NANOS: u64 = 500_000_000;

/// The threads that have measured something. Their work is their own.
static MEASURERS: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());

/// Work that a result leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Uncounted {
    #[error(
        "a child process did work that was not counted; count the whole command with `pmcount stat`"
    )]
    Child,
    #[error(
        "a thread that was running already did work that was not counted; start it in the \
         benchmark or its set-up, count an event of the kernel's with `Target::ThisProcess`, or \
         count the whole command with `pmcount stat`"
    )]
    RunningThread,
    #[error(
        "a thread that is busy all the time was not counted; count an event of the kernel's with \
         `Target::ThisProcess` or, if its work is unrelated, set `inherit(false)`"
    )]
    BusyThread,
    #[error(
        "a new thread did work that was not counted; count `instructions-translated:u`, or an \
         event of the kernel's with `inherit(true)`"
    )]
    NewThread,
}

#[derive(Default)]
pub(crate) struct Bystanders {
    reach: Reach,
    /// Whether the process has no other purpose that its other threads could serve.
    is_main_thread: bool,
    suspects: Vec<Suspect>,
    has_left_a_child: bool,
    verdict: Option<Uncounted>,
    regions: u64,
    start: Moment,
    own_nanos: u64,
    wall_nanos: u64,
}

#[derive(Clone, Copy, Default)]
struct Moment {
    own: u64,
    wall: u64,
    times_blocked: u64,
}

#[derive(Clone, Copy)]
struct Suspect {
    /// The clock of this process stands for the threads that are not listed by themselves.
    clock: CpuClock,
    at_start: u64,
    work: CpuUse,
}

#[derive(Clone, Copy, Default)]
struct CpuUse {
    nanos: u64,
    regions: u64,
    /// The regions in which it worked while this thread had no CPU, or slept.
    awaited_regions: u64,
}

impl Bystanders {
    /// Watches what is out of `reach`. Of the threads that exist, only `threads` can be.
    pub fn new(reach: Reach, threads: &[u32]) -> Self {
        let this_thread = sys::thread_id();
        measurers().insert(this_thread);
        let mut watch = Self {
            reach,
            is_main_thread: this_thread == process::id(),
            ..Self::default()
        };
        watch.add_threads(threads);
        if sys::has_children() {
            let parents = procfs::other_threads().into_iter().chain([this_thread]);
            for child in parents.flat_map(procfs::children_of) {
                watch.add(CpuClock::Process(child));
            }
        }
        if !reach.new_children {
            watch.add(CpuClock::EndedChildren);
        }
        if !reach.new_threads {
            watch.add(CpuClock::ThisProcess);
        }
        watch
    }

    pub fn add_threads(&mut self, threads: &[u32]) {
        if !self.reach.running_threads {
            for thread in threads {
                self.add(CpuClock::Thread(*thread));
            }
        }
    }

    /// Starts watching a clock, and returns whether it is a new one.
    fn add(&mut self, clock: CpuClock) -> bool {
        let is_new = self.suspects.iter().all(|it| it.clock != clock);
        self.suspects.extend(is_new.then_some(Suspect {
            clock,
            at_start: 0,
            work: CpuUse::default(),
        }));
        is_new
    }

    /// Returns whether this thread has a child that it did not have before.
    fn add_children(&mut self) -> bool {
        if self.reach.new_children || !sys::has_children() {
            return false;
        }
        let children = procfs::children_of(sys::thread_id()).into_iter();
        children
            .filter(|id| self.add(CpuClock::Process(*id)))
            .count()
            > 0
    }

    pub fn begin_region(&mut self) {
        self.add_children();
        // This thread's clock is read before the process's here, and after it at the end. So none of
        // its own time can pass for another thread's.
        self.start = Moment::now();
        for suspect in &mut self.suspects {
            suspect.at_start = suspect.clock.nanos().unwrap_or(0);
        }
    }

    pub fn end_region(&mut self) {
        let is_process = |it: &&mut Suspect| it.clock == CpuClock::ThisProcess;
        let process = (self.suspects.iter_mut().find(is_process)).map(|it| it.nanos_in_region());
        let end = Moment::now();
        let own = end.own.saturating_sub(self.start.own);
        let has_slept = end.times_blocked > self.start.times_blocked;
        // A thread that this one wakes may take its CPU, and finish before there is any need to sleep.
        let away = (end.wall - self.start.wall).saturating_sub(own);
        let has_waited_for = |nanos| has_slept || nanos <= away + away / 4;
        let mut of_unlisted = process.unwrap_or(0).saturating_sub(own);
        for suspect in self.suspects.iter_mut().filter(|it| !is_process(it)) {
            let nanos = suspect.nanos_in_region();
            if let CpuClock::Thread(_) = suspect.clock {
                of_unlisted = of_unlisted.saturating_sub(nanos);
            }
            suspect.work.add_region(nanos, has_waited_for(nanos));
        }
        if let Some(unlisted) = self.suspects.iter_mut().find(is_process) {
            unlisted
                .work
                .add_region(of_unlisted, has_waited_for(of_unlisted));
        }
        self.has_left_a_child |= self.add_children();
        self.regions += 1;
        self.own_nanos += own;
        self.wall_nanos += end.wall - self.start.wall;
    }

    /// Leaves out the regions so far, as those of a warm-up.
    pub fn forget(&mut self) {
        self.suspects
            .iter_mut()
            .for_each(|it| it.work = CpuUse::default());
        (self.regions, self.own_nanos, self.wall_nanos) = (0, 0, 0);
        (self.has_left_a_child, self.verdict) = (false, None);
    }

    /// What the regions so far had done elsewhere. If there is a suspect, this sleeps for a moment.
    /// A finding stands, since its caller may have stopped early because of it.
    pub fn uncounted(&mut self) -> Option<Uncounted> {
        self.verdict = self.verdict.or_else(|| self.investigate());
        self.verdict
    }

    fn investigate(&self) -> Option<Uncounted> {
        if self.has_left_a_child {
            return Some(Uncounted::Child);
        } else if !self.is_notable(self.suspects.iter()) {
            return None;
        }
        let is_measuring = |it: &Suspect| it.id().is_some_and(|id| measurers().contains(&id));
        let suspects = self
            .suspects
            .iter()
            .filter(|it| it.work.nanos > 0 && !is_measuring(it));
        let suspects = Vec::from_iter(suspects);
        let ids = Vec::from_iter(suspects.iter().filter_map(|it| it.id()));
        settle(&ids);
        let before = Vec::from_iter(suspects.iter().map(|it| it.id().and(it.clock.nanos())));
        let pause = self
            .wall_nanos
            .clamp(SHORTEST_PAUSE_NANOS, LONGEST_PAUSE_NANOS);
        if !ids.is_empty() {
            thread::sleep(Duration::from_nanos(pause));
        }
        let (mut busy, mut prompted) = (Vec::new(), Vec::new());
        for (suspect, before) in suspects.into_iter().zip(before) {
            let usual = (suspect.clock.nanos().zip(before))
                .map(|(after, before)| after.saturating_sub(before));
            let is_gone = suspect.id().is_some() && usual.is_none();
            let usual = usual.unwrap_or(0);
            let explained =
                RATE_FACTOR * u128::from(usual) * u128::from(self.wall_nanos) / u128::from(pause);
            if usual > pause / BUSY_SHARE {
                busy.extend(self.is_main_thread.then_some(suspect));
            } else if u128::from(suspect.work.nanos) > explained
                && (self.is_main_thread || !is_gone)
            {
                prompted.push(suspect);
            }
        }
        let greatest = |suspects: &[&Suspect]| {
            let greatest = suspects.iter().max_by_key(|it| it.work.nanos)?;
            self.is_notable(suspects.iter().copied())
                .then_some(greatest.clock)
        };
        Some(match (greatest(&prompted), greatest(&busy)) {
            (None, None) => return None,
            (Some(CpuClock::Thread(_)), _) => Uncounted::RunningThread,
            (Some(CpuClock::ThisProcess), _) => Uncounted::NewThread,
            (None, Some(CpuClock::Thread(_))) => Uncounted::BusyThread,
            _ => Uncounted::Child,
        })
    }

    fn is_notable<'a>(&self, suspects: impl Iterator<Item = &'a Suspect>) -> bool {
        let work = suspects.fold(CpuUse::default(), |sum, it| sum.plus(it.work));
        let recurs = |regions: u64| regions >= self.regions.div_ceil(2);
        let is_large = work.nanos > ONE_OFF_NANOS;
        work.nanos > self.own_nanos / NEGLIGIBLE_SHARE
            && match self.is_main_thread {
                true => is_large || (work.regions > 1 && recurs(work.regions)),
                false => recurs(work.awaited_regions) && (is_large || work.awaited_regions > 1),
            }
    }

    /// A builder with which the kernel counts the `work` too, if there is one that is better than
    /// `builder`. It counts all threads only where none is unrelated.
    pub fn widen(&self, builder: &Builder, work: Uncounted) -> Option<Builder> {
        let builder = builder.clone().inherit(true);
        let wider = match (work, self.is_main_thread) {
            (Uncounted::BusyThread, _) => return None,
            (_, true) => builder.target(Target::ThisProcess),
            (_, false) => builder,
        };
        (wider.reach() != Some(self.reach)).then_some(wider)
    }
}

impl Moment {
    fn now() -> Self {
        Self {
            own: CpuClock::ThisThread.nanos().unwrap_or(0),
            wall: sys::monotonic_nanos(),
            times_blocked: sys::times_blocked(),
        }
    }
}

impl Suspect {
    fn id(&self) -> Option<u32> {
        match self.clock {
            CpuClock::Thread(id) | CpuClock::Process(id) => Some(id),
            _ => None,
        }
    }

    fn nanos_in_region(&self) -> u64 {
        self.clock
            .nanos()
            .unwrap_or(0)
            .saturating_sub(self.at_start)
    }
}

impl CpuUse {
    fn add_region(&mut self, nanos: u64, has_waited: bool) {
        *self = self.plus(Self {
            nanos,
            regions: u64::from(nanos > 0),
            awaited_regions: u64::from(nanos > 0 && has_waited),
        });
    }

    fn plus(self, other: Self) -> Self {
        Self {
            nanos: self.nanos + other.nanos,
            regions: self.regions + other.regions,
            awaited_regions: self.awaited_regions + other.awaited_regions,
        }
    }
}

fn measurers() -> std::sync::MutexGuard<'static, BTreeSet<u32>> {
    MEASURERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits, for a limited time, until these threads or processes are asleep.
pub(crate) fn settle(tasks: &[u32]) {
    let deadline = sys::monotonic_nanos() + SETTLING_NANOS;
    while tasks.iter().copied().any(procfs::is_runnable) && sys::monotonic_nanos() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
}
