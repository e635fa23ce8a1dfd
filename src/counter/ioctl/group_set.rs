//! What `Counter` and `Group` share: kernel groups that are switched by ioctl and read by `read(2)`.

use std::hint::black_box;
use std::mem;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};

use super::group_instance::GroupInstance;
use super::instances::{Instances, PausableClock, SetTotals};
use crate::counter::count::{Count, Missing};
use crate::counter::perf::{Placement, stall};
use crate::counter::plan::{CountSource, Notes, Plan};
use crate::counter::refusal::Refusal;
use crate::counter::request::{Options, RequestedEvent, Target};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::sys::{Errno, Inherit, ProcessMark};

#[derive(Debug)]
pub(crate) struct GroupSet {
    pub events: Vec<Event>,
    pub notes: Notes,
    sources: Vec<CountSource>,
    instances: Instances,
    clock: Option<PausableClock>,
    process: ProcessMark,
    /// The one thread on which a region can be measured, if there is such a limit.
    thread: Option<ThreadId>,
    /// Whether the counts are sure to stand still after `disable`. With inheritance they are not,
    /// as a task that starts at that moment can inherit the enabled state.
    rests_when_disabled: bool,
    /// Whether one ioctl is all that starting or stopping takes.
    is_one_switch: bool,
    pub enabled: bool,
    /// The totals at the last reset. We subtract these because the kernel's own reset leaves the
    /// times, and the counts of children that have exited.
    baseline: SetTotals,
    /// The three buffers are allocated and touched at open, so that a read causes no page fault.
    latest: SetTotals,
    for_shared_reads: Mutex<SetTotals>,
    region_start: SetTotals,
    latest_is_current: bool,
}

impl GroupSet {
    pub fn open(requested: &[RequestedEvent], options: &Options) -> Result<Self> {
        let (placement, whole_process) = Placement::of_target(options, requested[0].event)?;
        let mut plan = Plan::new(requested, options, placement)?;
        let instances = Instances::open(&mut plan, placement, whole_process, options.multiplex)?;
        let totals = instances.empty_totals();
        let has_clock = plan.sources.contains(&CountSource::Clock);
        let mut groups = Self {
            clock: has_clock.then(PausableClock::default),
            is_one_switch: !has_clock && matches!(&instances.all[..], [it] if it.is_one_switch()),
            thread: (options.target == Target::ThisThread).then(this_thread),
            rests_when_disabled: placement.inherit == Inherit::Nothing && !options.enable_on_exec,
            events: plan.events,
            notes: plan.notes,
            sources: plan.sources,
            process: plan.process,
            instances,
            enabled: false,
            baseline: totals.clone(),
            region_start: totals.clone(),
            // A clone has touched its pages, and the read below touches those of the original.
            for_shared_reads: Mutex::new(totals.clone()),
            latest: totals,
            latest_is_current: false,
        };
        // Runs the code of a read once, so that the first real one does not page it in.
        groups.disable()?;
        groups.reset()?;
        if let (Some(clock), true) = (&mut groups.clock, options.enable_on_exec) {
            clock.start();
        }
        Ok(groups)
    }

    /// The last instance is switched on last and off first, by code that is inlined into the caller, so
    /// that it counts as little of this crate as possible. It is not switched in a closure, which the
    /// compiler may leave out of line.
    #[inline(always)]
    pub fn enable(&mut self) -> Result<()> {
        self.check_process()?;
        self.latest_is_current = false;
        let was_enabled = mem::replace(&mut self.enabled, true);
        if !self.is_one_switch {
            self.enable_all_but_last(was_enabled)?;
        }
        if let Some(instance) = self.instances.all.last()
            && let Err(errno) = instance.group.enable()
        {
            return Err(self.failed_to_enable(errno, was_enabled));
        }
        Ok(())
    }

    fn enable_all_but_last(&mut self, was_enabled: bool) -> Result<()> {
        let scratch = &mut self.latest;
        self.instances
            .all
            .iter()
            .for_each(|instance| instance.note_any_loss(&mut scratch.words));
        if let Some(clock) = &mut self.clock {
            clock.start();
        }
        let outcome = all_but_last(&self.instances.all)
            .iter()
            .try_for_each(|instance| instance.group.enable());
        outcome.map_err(|errno| self.failed_to_enable(errno, was_enabled))
    }

    #[cold]
    fn failed_to_enable(&mut self, errno: Errno, was_enabled: bool) -> Error {
        if !was_enabled {
            // The first failure is the one to report.
            let _ = self.disable();
        }
        Refusal::Os(errno).of(self.events[0])
    }

    #[inline(always)]
    pub fn disable(&mut self) -> Result<()> {
        self.check_process()?;
        let last = match self.instances.all.last() {
            Some(instance) => instance.group.disable(),
            None => Ok(()),
        };
        if self.is_one_switch && last.is_ok() {
            self.enabled = false;
            return Ok(());
        }
        self.disable_all_but_last(last)
    }

    fn disable_all_but_last(&mut self, mut outcome: Result<(), Errno>) -> Result<()> {
        for instance in all_but_last(&self.instances.all).iter().rev() {
            outcome = outcome.and(instance.group.disable());
        }
        if let Some(clock) = &mut self.clock {
            clock.stop();
        }
        // A kernel that needs the reference clock reports too little enabled time, so real running
        // time would be mistaken for surplus.
        if mem::replace(&mut self.enabled, outcome.is_err())
            && self.instances.reference_clock.is_none()
        {
            let scratch = &mut self.latest;
            self.instances
                .all
                .iter_mut()
                .for_each(|instance| instance.settle(&mut scratch.words));
        }
        outcome.map_err(|errno| self.error(Refusal::Os(errno)))
    }

    pub fn reset(&mut self) -> Result<()> {
        self.refresh()?;
        mem::swap(&mut self.baseline, &mut self.latest);
        self.latest_is_current = false;
        Ok(())
    }

    /// Hands `collect` a function from an event's position to its count since the last reset.
    pub fn read<R>(&self, collect: impl FnOnce(&dyn Fn(usize) -> Count) -> R) -> Result<R> {
        self.check_process()?;
        let mut latest = self
            .for_shared_reads
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        self.instances
            .read_into(&mut latest, self.clock.as_ref(), self.enabled)?;
        Ok(collect(&self.counts(&self.baseline, &latest, self.enabled)))
    }

    /// Like [`read`](Self::read), since the last lap or since opening. Laps leave no gap between
    /// them. They do not mix with `measure`.
    pub fn lap<R>(&mut self, collect: impl FnOnce(&dyn Fn(usize) -> Count) -> R) -> Result<R> {
        self.refresh()?;
        let counts = collect(&self.counts(&self.region_start, &self.latest, self.enabled));
        mem::swap(&mut self.region_start, &mut self.latest);
        self.latest_is_current = false;
        Ok(counts)
    }

    /// Runs `region` with counting on. The outcome is for [`region_counts`](Self::region_counts).
    #[inline]
    pub fn measure<T>(&mut self, region: impl FnOnce() -> T) -> (T, Result<(), Missing>) {
        let mut began = self.mark_region_start();
        let switch = began.is_ok() && !self.enabled;
        if switch && let Err(error) = self.enable() {
            began = Err(missing(&error));
        }
        let restore = Restore {
            groups: self,
            disable: switch,
        };
        // Otherwise the optimizer may move pure work out of the bracket, or drop it.
        let output = black_box(black_box(region)());
        let outcome = restore
            .now()
            .and(began)
            .and_then(|()| self.refresh().map_err(|error| missing(&error)));
        (output, outcome)
    }

    /// Returns a function from an event's position to its count in the region that has just ended.
    #[inline]
    pub fn region_counts(&self, outcome: Result<(), Missing>) -> impl Fn(usize) -> Count {
        let counts = outcome.map(|()| self.counts(&self.region_start, &self.latest, true));
        move |at| match &counts {
            Ok(count_of) => count_of(at),
            Err(_) if self.sources[at] == CountSource::Absent => Count::none(Missing::Absent),
            Err(reason) => Count::none(*reason),
        }
    }

    fn mark_region_start(&mut self) -> Result<(), Missing> {
        if self.process.is_forked() {
            return Err(Missing::Forked);
        }
        if self.thread.is_some_and(|counted| counted != this_thread()) {
            return Err(Missing::OtherThread);
        }
        if !self.latest_is_current {
            self.refresh().map_err(|error| missing(&error))?;
        }
        mem::swap(&mut self.region_start, &mut self.latest);
        self.latest_is_current = false;
        Ok(())
    }

    fn refresh(&mut self) -> Result<()> {
        self.check_process()?;
        let latest = &mut self.latest;
        self.latest_is_current = false;
        self.instances
            .read_into(latest, self.clock.as_ref(), self.enabled)?;
        self.latest_is_current = !self.enabled && self.rests_when_disabled;
        Ok(())
    }

    /// Returns a function from an event's position to its count between two readings.
    #[inline]
    fn counts(
        &self,
        start: &SetTotals,
        end: &SetTotals,
        was_enabled: bool,
    ) -> impl Fn(usize) -> Count {
        // Inherited events cannot be checked, as the kernel adds up their times one event at a
        // time when a task ends.
        let members_stalled =
            self.rests_when_disabled && self.instances.are_members_stalled(start, end);
        let target_ran = move || was_enabled && self.thread == Some(this_thread());
        move |at| {
            let kernel_events = match self.sources[at] {
                CountSource::Absent | CountSource::Instrumented(_) => {
                    return Count::none(Missing::Absent);
                }
                CountSource::Clock => return Count::between(start.clock, end.clock),
                CountSource::Kernel(index) => index..index + 1,
                CountSource::Sum(first, last) => first..last + 1,
            };
            let count = self.instances.count(kernel_events, start, end);
            let is_stalled =
                |value| stall::is_stalled(count.times().enabled, value) && target_ran();
            match members_stalled || count.value().is_some_and(is_stalled) {
                true => Count::none(Missing::SwitchedOff),
                false => count,
            }
        }
    }

    #[inline]
    fn check_process(&self) -> Result<()> {
        if self.process.is_forked() {
            Err(self.error(Refusal::Forked))
        } else {
            Ok(())
        }
    }

    #[cold]
    #[inline(never)]
    fn error(&self, refusal: Refusal) -> Error {
        refusal.of(self.events[0])
    }
}

/// Puts the enabled state back after a region, even one that panics.
struct Restore<'a> {
    groups: &'a mut GroupSet,
    disable: bool,
}

impl Restore<'_> {
    #[inline(always)]
    fn now(mut self) -> Result<(), Missing> {
        if mem::take(&mut self.disable) {
            self.groups.disable().map_err(|error| missing(&error))
        } else {
            Ok(())
        }
    }
}

impl Drop for Restore<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.disable {
            // An error cannot be reported while unwinding.
            let _ = self.groups.disable();
        }
    }
}

/// Unlike `thread::current`, this counts no references.
#[inline]
fn this_thread() -> ThreadId {
    thread_local!(static ID: ThreadId = thread::current().id());
    ID.with(|id| *id)
}

#[inline]
fn all_but_last(instances: &[GroupInstance]) -> &[GroupInstance] {
    instances
        .split_last()
        .map_or(instances, |(_, others)| others)
}

#[cold]
fn missing(error: &Error) -> Missing {
    if error.kind() == ErrorKind::Forked {
        Missing::Forked
    } else {
        Missing::ReadFailed
    }
}
