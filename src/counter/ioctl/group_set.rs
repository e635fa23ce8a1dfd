//! What `Counter` and `Group` share: kernel groups that are switched by ioctl and read by `read(2)`.

use std::hint::black_box;
use std::mem;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::group_instance::GroupInstance;
use super::partitions::{self, Division, Location, Partition};
use super::reference_clock::{ReferenceClock, ReferenceTime};
use super::stopwatch::Stopwatch;
use super::threads;
use crate::counter::count::{Caveat, Count, Missing, Times};
use crate::counter::perf::{HybridGroup, Placement, PlannedEvent};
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
    locations: Vec<Location>,
    instances: Vec<GroupInstance>,
    reference_clock: Option<ReferenceClock>,
    clock: Option<Stopwatch>,
    process: ProcessMark,
    /// The one thread on which a region can be measured, if there is such a limit.
    thread: Option<ThreadId>,
    /// Whether nothing can be counted once `disable` has returned. A task that is being started at
    /// that moment can inherit the enabled state.
    rests_when_disabled: bool,
    enabled: bool,
    /// The totals at the last reset. The kernel's own reset keeps the times, and the counts of
    /// children that have exited.
    baseline: Totals,
    /// Allocated and touched at open, so that reading causes no page fault of its own.
    latest: Mutex<Totals>,
    region_start: Totals,
    latest_is_current: bool,
}

#[derive(Clone, Debug)]
struct Totals {
    clock: u64,
    reference: ReferenceTime,
    words: Vec<u64>,
}

impl GroupSet {
    pub fn open(requested: &[RequestedEvent], options: &Options) -> Result<Self> {
        let (placement, whole_process) = Placement::of_target(options, requested[0].event)?;
        let mut plan = Plan::new(requested, options, placement)?;
        let Division {
            partitions,
            takes_turns,
        } = partitions::divide(&plan, options.multiplex)?;
        let reference_clock = ReferenceClock::if_needed(&plan, placement, takes_turns);
        let open_partitions = |scope| -> Result<Vec<(usize, HybridGroup)>> {
            let placement = Placement { scope, ..placement };
            let open = |partition: &Partition| {
                let members: Vec<PlannedEvent> =
                    partition.iter().map(|at| plan.kernel_events[*at]).collect();
                HybridGroup::open(&members, members[0].cores, &plan.topology, placement)
            };
            (partitions.iter().enumerate())
                .map(|(number, partition)| Ok((number, open(partition)?)))
                .chain(reference_clock.map(|_| {
                    Ok((
                        ReferenceClock::PARTITION,
                        ReferenceClock::open(&plan, placement)?,
                    ))
                }))
                .collect()
        };
        let mut caveat = None;
        let groups_by_task = match whole_process {
            Some(pid) => {
                let attached =
                    threads::attach_to_all(pid, options.target, plan.events[0], open_partitions)?;
                caveat = (!attached.is_certain).then_some(Caveat::ThreadsWereStarting);
                attached.handles
            }
            None => vec![open_partitions(placement.scope)?],
        };

        plan.notes.caveats.extend(caveat);

        let (mut instances, mut first_word) = (Vec::new(), 0);
        let mut groups: Vec<_> = groups_by_task.into_iter().flatten().collect();
        groups.sort_by_key(|(partition, _)| *partition == ReferenceClock::PARTITION);
        for (partition, group) in groups {
            let instance = GroupInstance::new(group, partition, first_word);
            first_word = instance.end_word();
            instances.push(instance);
        }
        let totals = Totals {
            clock: 0,
            reference: ReferenceTime::default(),
            words: vec![0; first_word],
        };
        let mut groups = Self {
            clock: plan
                .sources
                .contains(&CountSource::Clock)
                .then(Stopwatch::default),
            thread: (options.target == Target::ThisThread).then(|| thread::current().id()),
            rests_when_disabled: placement.inherit == Inherit::Nothing && !options.enable_on_exec,
            locations: partitions::locate(&plan, &partitions),
            events: plan.events,
            notes: plan.notes,
            sources: plan.sources,
            process: plan.process,
            instances,
            reference_clock,
            enabled: false,
            baseline: totals.clone(),
            region_start: totals.clone(),
            latest: Mutex::new(totals),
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

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// The last instance is switched on last and off first, by code that is inlined into the caller, so
    /// that it counts as little of this crate as possible.
    #[inline(always)]
    pub fn enable(&mut self) -> Result<()> {
        let was_enabled = self.enabled;
        self.enable_all_but_last()?;
        match self
            .instances
            .last()
            .map(|instance| instance.group.enable())
        {
            Some(Err(errno)) => Err(self.failed_to_enable(errno, was_enabled)),
            _ => Ok(()),
        }
    }

    fn enable_all_but_last(&mut self) -> Result<()> {
        self.check_process()?;
        self.latest_is_current = false;
        let scratch = self
            .latest
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        self.instances
            .iter()
            .for_each(|instance| instance.note_any_loss(&mut scratch.words));
        if let Some(clock) = &mut self.clock {
            clock.start();
        }
        let was_enabled = mem::replace(&mut self.enabled, true);
        let outcome = all_but_last(&self.instances)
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
        let last = self
            .instances
            .last()
            .map_or(Ok(()), |instance| instance.group.disable());
        self.disable_all_but_last(last)
    }

    fn disable_all_but_last(&mut self, mut outcome: Result<(), Errno>) -> Result<()> {
        for instance in all_but_last(&self.instances).iter().rev() {
            outcome = outcome.and(instance.group.disable());
        }
        if let Some(clock) = &mut self.clock {
            clock.stop();
        }
        // Where the kernel forgets enabled time, real running time would be written off as surplus.
        if mem::replace(&mut self.enabled, outcome.is_err()) && self.reference_clock.is_none() {
            let scratch = self
                .latest
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner);
            self.instances
                .iter_mut()
                .for_each(|instance| instance.settle(&mut scratch.words));
        }
        outcome.map_err(|errno| Refusal::Os(errno).of(self.events[0]))
    }

    pub fn reset(&mut self) -> Result<()> {
        self.refresh()?;
        mem::swap(
            &mut self.baseline,
            self.latest
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner),
        );
        self.latest_is_current = false;
        Ok(())
    }

    /// Hands `collect` a function from an event's position to its count since the last reset.
    pub fn read<R>(&self, collect: impl FnOnce(&dyn Fn(usize) -> Count) -> R) -> Result<R> {
        self.check_process()?;
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        read_into(
            &self.instances,
            self.clock.as_ref(),
            self.enabled,
            &mut latest,
        )?;
        let switched_on = self.check_members(&self.baseline, &latest);
        Ok(collect(&|at| match (switched_on, self.sources[at]) {
            (Err(reason), CountSource::Kernel(_) | CountSource::Sum(..)) => Count::none(reason),
            _ if self.enabled => self.count_while_enabled(at, &self.baseline, &latest),
            _ => self.count(at, &self.baseline, &latest),
        }))
    }

    /// Like [`read`](Self::read), for the counts of `region` alone.
    #[inline]
    pub fn measure<T, R>(
        &mut self,
        region: impl FnOnce() -> T,
        collect: impl FnOnce(&dyn Fn(usize) -> Count) -> R,
    ) -> (T, R) {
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
        let latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let switched_on = outcome.and_then(|()| self.check_members(&self.region_start, &latest));
        let counts = collect(&|at| match (outcome, switched_on, self.sources[at]) {
            (_, Err(reason), CountSource::Kernel(_) | CountSource::Sum(..))
            | (Err(reason), _, CountSource::Clock | CountSource::Instrumented(_)) => {
                Count::none(reason)
            }
            _ => self.count_while_enabled(at, &self.region_start, &latest),
        });
        (output, counts)
    }

    fn mark_region_start(&mut self) -> Result<(), Missing> {
        if self.process.is_forked() {
            return Err(Missing::Forked);
        }
        if self
            .thread
            .is_some_and(|counted| counted != thread::current().id())
        {
            return Err(Missing::OtherThread);
        }
        if !self.latest_is_current {
            self.refresh().map_err(|error| missing(&error))?;
        }
        mem::swap(
            &mut self.region_start,
            self.latest
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner),
        );
        self.latest_is_current = false;
        Ok(())
    }

    fn refresh(&mut self) -> Result<()> {
        self.check_process()?;
        let latest = self
            .latest
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        self.latest_is_current = false;
        read_into(&self.instances, self.clock.as_ref(), self.enabled, latest)?;
        self.latest_is_current = !self.enabled && self.rests_when_disabled;
        Ok(())
    }

    #[inline]
    fn check_process(&self) -> Result<()> {
        if self.process.is_forked() {
            Err(Refusal::Forked.of(self.events[0]))
        } else {
            Ok(())
        }
    }

    /// Not for inherited events, whose times the kernel adds up one event at a time as tasks end.
    fn check_members(&self, start: &Totals, end: &Totals) -> Result<(), Missing> {
        let is_off =
            |instance: &GroupInstance| instance.ran_without_members(&start.words, &end.words);
        if self.rests_when_disabled && self.instances.iter().any(is_off) {
            Err(Missing::SwitchedOff)
        } else {
            Ok(())
        }
    }

    fn count_while_enabled(&self, at: usize, start: &Totals, end: &Totals) -> Count {
        let count = self.count(at, start, end);
        // This thread did run, so something else had switched its counters off.
        let never_enabled = count.time_enabled() == Some(Duration::ZERO)
            && count.value() == Some(0)
            && self.thread == Some(thread::current().id());
        if never_enabled {
            Count::none(Missing::SwitchedOff)
        } else {
            count
        }
    }

    fn count(&self, at: usize, start: &Totals, end: &Totals) -> Count {
        let locations = match self.sources[at] {
            CountSource::Absent | CountSource::Instrumented(_) => {
                return Count::none(Missing::Absent);
            }
            CountSource::Clock => return Count::between(start.clock, end.clock),
            CountSource::Kernel(planned) => &self.locations[planned..=planned],
            CountSource::Sum(first, last) => &self.locations[first..=last],
        };
        let (mut counted, mut times) = (0_u64, Times::default());
        let mut ran = 0_u64;
        let instances_of = |location: Location| {
            let instances = self
                .instances
                .iter()
                .filter(move |instance| instance.partition == location.partition);
            instances.map(move |instance| (location, instance))
        };
        for (location, instance) in locations.iter().copied().flat_map(instances_of) {
            let (value, its) = match instance.between(location.position, &start.words, &end.words) {
                Ok(between) => between,
                Err(reason) => return Count::none(reason),
            };
            counted = counted.wrapping_add(value);
            times.enabled = times.enabled.saturating_add(its.enabled);
            times.running = times.running.saturating_add(its.running.min(its.enabled));
            ran = ran.saturating_add(its.running);
        }
        if let Some(reference_clock) = self.reference_clock.filter(|_| locations[0].can_wait) {
            let reported = Times {
                running: ran,
                ..times
            };
            times = reference_clock
                .correct(reported, start.reference, end.reference)
                .unwrap_or(times);
        }
        Count::between(0, counted).timed(times, locations[0].shortfall)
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
            // While unwinding there is nobody to tell.
            let _ = self.groups.disable();
        }
    }
}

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

fn read_into(
    instances: &[GroupInstance],
    clock: Option<&Stopwatch>,
    is_enabled: bool,
    totals: &mut Totals,
) -> Result<()> {
    if instances
        .last()
        .is_some_and(|instance| instance.partition == ReferenceClock::PARTITION)
    {
        totals.reference = ReferenceClock::read_around(instances, &mut totals.words, is_enabled)?;
    } else {
        instances
            .iter()
            .try_for_each(|instance| instance.read_into(&mut totals.words, is_enabled))?;
    }
    totals.clock = clock.map_or(0, Stopwatch::read);
    Ok(())
}
