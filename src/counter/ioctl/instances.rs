//! The kernel groups of a `Counter` or `Group`, one for each partition on each thread, and their sum.

use std::ops::Range;

use super::group_instance::GroupInstance;
use super::partitions::{self, Location};
use super::reference_clock::{ReferenceClock, ReferenceTime};
use super::threads;
use crate::counter::count::{Caveat, Count, Times};
use crate::counter::perf::{HybridGroup, Placement, stall};
use crate::counter::plan::Plan;
use crate::error::Result;
use crate::sys;

#[derive(Debug)]
pub(super) struct Instances {
    /// Every instance, with those of the reference clock last.
    pub all: Vec<GroupInstance>,
    locations: Vec<Location>,
    pub reference_clock: Option<ReferenceClock>,
}

/// One reading of everything that a handle counts.
#[derive(Clone, Debug, Default)]
pub(super) struct SetTotals {
    pub clock: u64,
    reference: ReferenceTime,
    /// Each instance has its own range of these.
    pub words: Vec<u64>,
}

impl Instances {
    /// Opens the plan's kernel events on the placement's target, or on each thread of `process`.
    pub fn open(
        plan: &mut Plan,
        placement: Placement,
        process: Option<i32>,
        multiplex: bool,
    ) -> Result<Self> {
        let (partitions, takes_turns) = partitions::divide(plan, multiplex)?;
        let reference_clock = ReferenceClock::if_needed(plan, placement, takes_turns);
        let open_on = |scope| -> Result<Vec<(usize, HybridGroup)>> {
            let placement = Placement { scope, ..placement };
            let mut groups = Vec::new();
            for (number, partition) in partitions.iter().enumerate() {
                let members = Vec::from_iter(partition.iter().map(|at| plan.kernel_events[*at]));
                let group =
                    HybridGroup::open(&members, members[0].cores, &plan.topology, placement)?;
                groups.push((number, group));
            }
            if reference_clock.is_some() {
                groups.push((
                    ReferenceClock::PARTITION,
                    ReferenceClock::open(plan, placement)?,
                ));
            }
            Ok(groups)
        };
        let mut groups = match process {
            Some(pid) => {
                let (handles, is_certain) =
                    threads::attach_to_all(pid, placement.target, plan.events[0], open_on)?;
                if !is_certain {
                    plan.notes.caveats.push(Caveat::ThreadsWereStarting);
                }
                handles.into_iter().flatten().collect()
            }
            None => open_on(placement.scope)?,
        };
        groups.sort_by_key(|(partition, _)| *partition == ReferenceClock::PARTITION);
        let mut all = Vec::new();
        for (partition, group) in groups {
            let first_word = all.last().map_or(0, GroupInstance::end_word);
            all.push(GroupInstance::new(group, partition, first_word));
        }
        Ok(Self {
            all,
            locations: partitions::locate(plan, &partitions),
            reference_clock,
        })
    }

    pub fn empty_totals(&self) -> SetTotals {
        SetTotals {
            words: vec![0; self.all.last().map_or(0, GroupInstance::end_word)],
            ..SetTotals::default()
        }
    }

    #[inline]
    pub fn read_into(
        &self,
        totals: &mut SetTotals,
        clock: Option<&PausableClock>,
        is_enabled: bool,
    ) -> Result<()> {
        match &self.all[..] {
            [instance] => instance.read_into(&mut totals.words, is_enabled)?,
            _ => self.read_each_into(totals, is_enabled)?,
        }
        totals.clock = clock.map_or(0, PausableClock::read);
        Ok(())
    }

    #[inline(never)]
    fn read_each_into(&self, totals: &mut SetTotals, is_enabled: bool) -> Result<()> {
        if self.reference_clock.is_some() {
            totals.reference =
                ReferenceClock::read_around(&self.all, &mut totals.words, is_enabled)?;
            return Ok(());
        }
        (self.all.iter()).try_for_each(|it| it.read_into(&mut totals.words, is_enabled))
    }

    #[inline(always)]
    pub fn are_members_stalled(&self, start: &SetTotals, end: &SetTotals) -> bool {
        let has_members = match &self.all[..] {
            [instance] => instance.group.inner.descriptors.len() > 1,
            _ => true,
        };
        has_members && self.has_stalled_instance(start, end)
    }

    #[inline(never)]
    fn has_stalled_instance(&self, start: &SetTotals, end: &SetTotals) -> bool {
        self.all.iter().any(|it| {
            let [start, end] = [start, end].map(|totals| it.totals(&totals.words));
            stall::are_members_stalled(&it.group.inner, start, end)
        })
    }

    /// What these kernel events of the plan counted between two readings, on all threads together.
    #[inline]
    pub fn count(&self, events: Range<usize>, start: &SetTotals, end: &SetTotals) -> Count {
        let locations = &self.locations[events];
        // A reference clock would be a second instance.
        let ([location], [instance]) = (locations, &self.all[..]) else {
            return self.sum(locations, start, end);
        };
        match instance.between(location.position, &start.words, &end.words) {
            Ok((value, times)) => {
                Count::between(0, value).timed(Times::default().plus(times), location.shortfall)
            }
            Err(reason) => Count::none(reason),
        }
    }

    #[inline(never)]
    fn sum(&self, locations: &[Location], start: &SetTotals, end: &SetTotals) -> Count {
        let (mut counted, mut ran, mut times) = (0_u64, 0_u64, Times::default());
        for location in locations {
            for instance in self
                .all
                .iter()
                .filter(|it| it.partition == location.partition)
            {
                let (value, its) =
                    match instance.between(location.position, &start.words, &end.words) {
                        Ok(between) => between,
                        Err(reason) => return Count::none(reason),
                    };
                counted = counted.wrapping_add(value);
                ran = ran.saturating_add(its.running);
                times = times.plus(its);
            }
        }
        if let Some(clock) = self.reference_clock.filter(|_| locations[0].can_wait) {
            let reported = Times {
                running: ran,
                ..times
            };
            times = clock
                .correct(reported, start.reference, end.reference)
                .unwrap_or(times);
        }
        Count::between(0, counted).timed(times, locations[0].shortfall)
    }
}

/// `wall-time` for a handle that can be paused.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PausableClock {
    elapsed: u64,
    started: Option<u64>,
}

impl PausableClock {
    /// Does nothing if it is running already.
    pub fn start(&mut self) {
        self.started.get_or_insert_with(sys::monotonic_nanos);
    }

    pub fn stop(&mut self) {
        *self = Self {
            elapsed: self.read(),
            started: None,
        };
    }

    #[inline(never)]
    pub fn read(&self) -> u64 {
        self.elapsed
            + self
                .started
                .map_or(0, |started| sys::monotonic_nanos().saturating_sub(started))
    }
}
