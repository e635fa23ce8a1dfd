//! What `Counter` and `Group` share: kernel groups that are switched by ioctl and read by `read(2)`.

use std::hint::black_box;
use std::mem;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::builder::Options;
use super::count::Times;
use super::group_instance::GroupInstance;
use super::hybrid_group::HybridGroup;
use super::kernel_group::{Placement, PlannedEvent};
use super::partitions::{self, Division, Partition};
use super::plan::{Notes, Plan, Slot, Wanted};
use super::refusal::Refusal;
use super::target::place;
use super::timekeeper::{Kept, Timekeeper};
use super::{Caveat, Count, Missing, Target, threads};
use crate::error::{Error, ErrorKind, Result};
use crate::event::Event;
use crate::sys::{self, Errno, Inherit, ProcessMark};

#[derive(Debug)]
pub(super) struct GroupSet {
    pub events: Vec<Event>,
    pub notes: Notes,
    slots: Vec<Slot>,
    seats: Vec<Seat>,
    parts: Vec<GroupInstance>,
    timekeeper: Option<Timekeeper>,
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

/// Where one of the plan's tallies is.
#[derive(Clone, Copy, Debug)]
struct Seat {
    partition: usize,
    position: usize,
    /// What it means if it ran for less time than it was enabled.
    shortfall: Missing,
    /// Whether its partition needs registers, and so may have to wait for them.
    can_wait: bool,
}

#[derive(Clone, Debug)]
struct Totals {
    clock: u64,
    kept: Kept,
    words: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Stopwatch {
    elapsed: u64,
    started: Option<u64>,
}

impl Stopwatch {
    fn read(&self) -> u64 {
        self.elapsed
            + self
                .started
                .map_or(0, |started| sys::monotonic_nanos().saturating_sub(started))
    }
}

impl GroupSet {
    pub fn open(wanted: &[Wanted], options: &Options) -> Result<Self> {
        let (placement, whole_process) = place(options, wanted[0].event)?;
        let mut plan = Plan::new(wanted, options, placement)?;
        let Division {
            partitions,
            takes_turns,
        } = partitions::divide(&plan, options.multiplex)?;
        let timekeeper = Timekeeper::if_needed(&plan, placement, takes_turns);
        let open_partitions = |scope| -> Result<Vec<(usize, HybridGroup)>> {
            let placement = Placement { scope, ..placement };
            let open = |partition: &Partition| {
                let tallies: Vec<PlannedEvent> =
                    partition.iter().map(|at| plan.tallies[*at]).collect();
                HybridGroup::open(&tallies, tallies[0].cores, &plan.topology, placement)
            };
            (partitions.iter().enumerate())
                .map(|(number, partition)| Ok((number, open(partition)?)))
                .chain(
                    timekeeper.map(|_| Ok((Timekeeper::BANK, Timekeeper::open(&plan, placement)?))),
                )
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

        let (mut parts, mut first_word) = (Vec::new(), 0);
        let mut spreads: Vec<_> = groups_by_task.into_iter().flatten().collect();
        spreads.sort_by_key(|(partition, _)| *partition == Timekeeper::BANK);
        for (partition, spread) in spreads {
            let part = GroupInstance::new(spread, partition, first_word);
            first_word = part.end_word();
            parts.push(part);
        }
        let totals = Totals {
            clock: 0,
            kept: Kept::default(),
            words: vec![0; first_word],
        };
        let mut groups = Self {
            clock: plan.slots.contains(&Slot::Clock).then(Stopwatch::default),
            thread: (options.target == Target::ThisThread).then(|| thread::current().id()),
            rests_when_disabled: placement.inherit == Inherit::Nothing && !options.enable_on_exec,
            seats: seats(&plan, &partitions),
            events: plan.events,
            notes: plan.notes,
            slots: plan.slots,
            process: plan.process,
            parts,
            timekeeper,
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
            clock.started = Some(sys::monotonic_nanos());
        }
        Ok(groups)
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// The last part is switched on last and off first, by code that is inlined into the caller, so
    /// that it counts as little of this crate as possible.
    #[inline(always)]
    pub fn enable(&mut self) -> Result<()> {
        let was_enabled = self.enabled;
        self.enable_all_but_last()?;
        match self.parts.last().map(|part| part.spread.enable()) {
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
        self.parts
            .iter()
            .for_each(|part| part.note_any_loss(&mut scratch.words));
        if let Some(clock) = &mut self.clock {
            clock.started.get_or_insert_with(sys::monotonic_nanos);
        }
        let was_enabled = mem::replace(&mut self.enabled, true);
        let outcome = all_but_last(&self.parts)
            .iter()
            .try_for_each(|part| part.spread.enable());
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
            .parts
            .last()
            .map_or(Ok(()), |part| part.spread.disable());
        self.disable_all_but_last(last)
    }

    fn disable_all_but_last(&mut self, mut outcome: Result<(), Errno>) -> Result<()> {
        for part in all_but_last(&self.parts).iter().rev() {
            outcome = outcome.and(part.spread.disable());
        }
        if let Some(clock) = &mut self.clock {
            *clock = Stopwatch {
                elapsed: clock.read(),
                started: None,
            };
        }
        // Where the kernel forgets enabled time, real running time would be written off as surplus.
        if mem::replace(&mut self.enabled, outcome.is_err()) && self.timekeeper.is_none() {
            let scratch = self
                .latest
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner);
            self.parts
                .iter_mut()
                .for_each(|part| part.settle(&mut scratch.words));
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
        read_into(&self.parts, self.clock.as_ref(), self.enabled, &mut latest)?;
        let members = self.check_members(&self.baseline, &latest);
        Ok(collect(&|at| match (members, self.slots[at]) {
            (Err(reason), Slot::PlannedEvent(_) | Slot::Sum(..)) => Count::none(reason),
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
        let members = outcome.and_then(|()| self.check_members(&self.region_start, &latest));
        let counts = collect(&|at| match (outcome, members, self.slots[at]) {
            (_, Err(reason), Slot::PlannedEvent(_) | Slot::Sum(..))
            | (Err(reason), _, Slot::Clock | Slot::Instrumented(_)) => Count::none(reason),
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
        read_into(&self.parts, self.clock.as_ref(), self.enabled, latest)?;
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
        let is_off = |part: &GroupInstance| part.ran_without_members(&start.words, &end.words);
        if self.rests_when_disabled && self.parts.iter().any(is_off) {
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
        let seats = match self.slots[at] {
            Slot::Absent | Slot::Instrumented(_) => return Count::none(Missing::Absent),
            Slot::Clock => return Count::between(start.clock, end.clock),
            Slot::PlannedEvent(tally) => &self.seats[tally..=tally],
            Slot::Sum(first, last) => &self.seats[first..=last],
        };
        let (mut counted, mut times) = (0_u64, Times::default());
        let mut ran = 0_u64;
        let parts_of = |seat: Seat| {
            let parts = self
                .parts
                .iter()
                .filter(move |part| part.partition == seat.partition);
            parts.map(move |part| (seat, part))
        };
        for (seat, part) in seats.iter().copied().flat_map(parts_of) {
            let (value, its) = match part.between(seat.position, &start.words, &end.words) {
                Ok(between) => between,
                Err(reason) => return Count::none(reason),
            };
            counted = counted.wrapping_add(value);
            times.enabled = times.enabled.saturating_add(its.enabled);
            times.running = times.running.saturating_add(its.running.min(its.enabled));
            ran = ran.saturating_add(its.running);
        }
        if let Some(timekeeper) = self.timekeeper.filter(|_| seats[0].can_wait) {
            let reported = Times {
                running: ran,
                ..times
            };
            times = timekeeper
                .correct(reported, start.kept, end.kept)
                .unwrap_or(times);
        }
        Count::between(0, counted).timed(times, seats[0].shortfall)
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

fn all_but_last(parts: &[GroupInstance]) -> &[GroupInstance] {
    parts.split_last().map_or(parts, |(_, others)| others)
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
    parts: &[GroupInstance],
    clock: Option<&Stopwatch>,
    is_enabled: bool,
    totals: &mut Totals,
) -> Result<()> {
    if parts
        .last()
        .is_some_and(|part| part.partition == Timekeeper::BANK)
    {
        totals.kept = Timekeeper::read_around(parts, &mut totals.words, is_enabled)?;
    } else {
        parts
            .iter()
            .try_for_each(|part| part.read_into(&mut totals.words, is_enabled))?;
    }
    totals.clock = clock.map_or(0, Stopwatch::read);
    Ok(())
}

fn seats(plan: &Plan, partitions: &[Partition]) -> Vec<Seat> {
    let mut seats = vec![
        Seat {
            partition: 0,
            position: 0,
            shortfall: Missing::Multiplexed,
            can_wait: false,
        };
        plan.tallies.len()
    ];
    for (partition, members) in partitions.iter().enumerate() {
        for (position, at) in members.iter().enumerate() {
            let tally = &plan.tallies[*at];
            // One type of core says nothing of another, so such a count is not scaled.
            let follows = !tally.is_hardware() || plan.topology.is_covered_by(tally.cores);
            let shortfall = if follows {
                Missing::Multiplexed
            } else {
                Missing::OtherCoreType
            };
            seats[*at] = Seat {
                partition,
                position,
                shortfall,
                can_wait: plan.tallies[members[0]].is_hardware(),
            };
        }
    }
    seats
}
