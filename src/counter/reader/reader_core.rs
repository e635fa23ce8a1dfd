//! What `Reader` and `GroupReader` share: a path for each event, and the read that combines them.

use std::cell::Cell;

use super::column::Column;
use super::hardware::{HardwareGroup, choose_fence};
use crate::counter::count::calibration::run_round;
use crate::counter::count::{Count, ReadPath};
use crate::counter::instrumented::Engine;
use crate::counter::perf::{BUFFER_WORDS, GroupRead, KernelGroup, Placement, StallDetector};
use crate::counter::plan::{CountSource, Notes, Plan};
use crate::counter::refusal::{Conflict, Refusal};
use crate::counter::request::{Options, RequestedEvent};
use crate::counter::undo::Confinement;
use crate::error::Result;
use crate::event::Event;
use crate::sys::{
    self, Epoch, Fence, MAX_VALUES, Missing, PmuRegisters, ProcessMark, Readable, Snapshot, Stamp,
};

/// Empty regions measured at open. The first few warm the code up, and any may be interrupted.
const CALIBRATION_ROUNDS: usize = 16;
const CALIBRATION_ATTEMPTS: usize = 128;

/// Produces the hardware values, then the software ones, then the clock; or an engine's totals.
pub(in crate::counter) struct ReaderCore {
    pub events: Vec<Event>,
    pub columns: Vec<Column>,
    pub notes: Notes,
    pub fence: Option<Fence>,
    pub engine: Option<Engine>,
    hardware: Option<HardwareGroup>,
    software: Option<KernelGroup>,
    stall_detector: StallDetector,
    has_clock: bool,
    process: ProcessMark,
    _confinement: Option<Confinement>,
    /// Not used when registers are read directly, as `PmuRegisters` keeps its own epoch.
    epoch: Cell<Epoch>,
    /// What the hardware counted while the other values were being read.
    skipped: [Cell<u64>; MAX_VALUES],
}

impl ReaderCore {
    pub fn open(requested: &[RequestedEvent], options: &Options) -> Result<Self> {
        if let Some(excess) = requested.get(MAX_VALUES) {
            let (asked, limit) = (requested.len(), MAX_VALUES);
            return Err(Refusal::TooManyForReader { asked, limit }.of(excess.event));
        }
        let plan = Plan::new(requested, options, Placement::THIS_THREAD)?;
        let is_sum = |source: &CountSource| matches!(source, CountSource::Sum(..));
        if let Some(at) = plan.sources.iter().position(is_sum) {
            return Err(Refusal::Conflict(Conflict::ReaderSums).of(plan.events[at]));
        }
        let (hardware_events, software_events) = plan.split();
        let epoch = Epoch::for_new_reader();
        let fence = choose_fence(options.fence, &plan.cpu)
            .ok_or_else(|| Refusal::NoSuchFence(options.fence).of(plan.events[0]))?;
        let hardware = match hardware_events {
            [] => None,
            members => Some(HardwareGroup::open(members, &plan.topology, fence, epoch)?),
        };
        let software = match software_events {
            [] => None,
            members => Some(KernelGroup::open(members, Placement::THIS_THREAD)?.enabled()?),
        };

        let hardware_path = hardware
            .as_ref()
            .map_or(ReadPath::Absent, HardwareGroup::path);
        let column_of = |source: &CountSource| Column::of(*source, &plan, hardware_path);
        let columns: Vec<Column> = plan.sources.iter().map(column_of).collect();
        for (column, event) in columns.iter().zip(&plan.events) {
            if let (ReadPath::Syscall(reason), true) = (column.path, options.require_rdpmc) {
                return Err(Refusal::NeedsSyscall(reason).of(*event));
            }
        }
        Ok(Self {
            engine: plan.engine,
            has_clock: plan.sources.contains(&CountSource::Clock),
            fence: (hardware_path == ReadPath::Rdpmc).then_some(fence),
            events: plan.events,
            notes: plan.notes,
            process: plan.process,
            _confinement: plan.confinement,
            columns,
            hardware,
            software,
            stall_detector: StallDetector::default(),
            epoch: Cell::new(epoch),
            skipped: Default::default(),
        })
    }

    /// The least of each event's counts over several calls of `measure_nothing`.
    pub fn calibrate(&self, mut measure_nothing: impl FnMut(&mut [Count])) -> Result<Vec<Count>> {
        let _confined = self.go_where_it_counts();
        let mut least = vec![Count::none(Missing::Absent); self.columns.len()];
        for round in 1..=CALIBRATION_ATTEMPTS {
            let is_repeated = run_round(&mut least, &mut measure_nothing);
            // An engine has no noise, so two rounds that agree are enough, unless a model is still learning.
            let is_settled =
                match self.engine.is_some() && !self.events.iter().any(|it| it.is_modelled()) {
                    true => is_repeated,
                    false => round >= CALIBRATION_ROUNDS,
                };
            let lacking = (0..self.columns.len())
                .filter(|at| self.columns[*at].path != ReadPath::Absent)
                .find_map(|at| Some((self.events[at], least[at].missing()?)));
            match lacking {
                None if is_settled => return Ok(least),
                Some((event, reason)) if round == CALIBRATION_ATTEMPTS => {
                    return Err(Refusal::Uncalibrated(reason).of(event));
                }
                _ => {}
            }
        }
        Err(Refusal::UnsteadyCost.of(self.events[0]))
    }

    /// Moves the thread to a type of core that counts the events, if not every type does.
    pub fn go_where_it_counts(&self) -> Option<Confinement> {
        Confinement::to(&self.hardware.as_ref()?.home.as_ref()?.cpus)
    }

    /// Appends the software values and the clock.
    fn read_others<Tag>(&self, snapshot: &mut Snapshot<Tag>) {
        if let Some(group) = &self.software {
            match group.read(&mut [0; BUFFER_WORDS]) {
                Ok(GroupRead { times, values }) => {
                    values.iter().for_each(|value| snapshot.push(*value));
                    if self
                        .stall_detector
                        .has_stopped(group, times.enabled, values[0])
                    {
                        snapshot.epoch = snapshot.epoch.failed(Missing::SwitchedOff);
                    }
                }
                Err(_) => snapshot.epoch = snapshot.epoch.failed(Missing::ReadFailed),
            }
        }
        if self.has_clock {
            snapshot.push(sys::monotonic_nanos());
        }
    }

    fn has_others(&self) -> bool {
        self.software.is_some() || self.has_clock
    }
}

impl Readable for ReaderCore {
    fn registers_alone(&self) -> Option<&PmuRegisters> {
        let registers = self.hardware.as_ref()?.registers.as_ref();
        registers.ok().filter(|_| !self.has_others())
    }

    #[inline]
    fn read_first(&self) -> Stamp {
        if self.has_clock && !self.process.is_forked() {
            return Stamp {
                value: sys::monotonic_nanos(),
                epoch: self.epoch.get(),
            };
        }
        if let (Some(engine), false) = (self.engine, self.process.is_forked()) {
            let (totals, epoch) = engine.read(self.epoch.get());
            let value = totals[self.columns[0].position];
            return Stamp { value, epoch };
        }
        let snapshot = self.read_all(&());
        let (value, epoch) = match (snapshot.values().first(), snapshot.epoch) {
            (Some(&value), epoch) => (value, epoch),
            (None, epoch) if epoch.is_counting() => (0, epoch.failed(Missing::Absent)),
            (None, epoch) => (0, epoch),
        };
        Stamp { value, epoch }
    }

    /// Reading the software events and the clock takes a varying number of instructions. So the
    /// hardware is read before and after them, and what it counted in between is subtracted from
    /// all later readings. That keeps this work out of every region.
    fn read_all<Tag>(&self, tag: &'static Tag) -> Snapshot<Tag> {
        if self.process.is_forked() {
            return Snapshot::new(tag, Epoch::FORKED);
        }
        let Some(hardware) = &self.hardware else {
            let mut snapshot = Snapshot::new(tag, self.epoch.get());
            match self.engine {
                Some(engine) => {
                    let (totals, epoch) = engine.read(snapshot.epoch);
                    snapshot.epoch = epoch;
                    totals.iter().for_each(|total| snapshot.push(*total));
                }
                None => self.read_others(&mut snapshot),
            }
            return snapshot;
        };
        let before = hardware.read(&self.epoch);
        let mut snapshot = Snapshot::new(tag, before.epoch);
        for at in 0..hardware.group.inner.members.len() {
            let less_skipped = |value: &u64| value.wrapping_sub(self.skipped[at].get());
            snapshot.push(before.values().get(at).map_or(0, less_skipped));
        }
        if self.has_others() {
            self.read_others(&mut snapshot);
            if before.epoch.is_counting() {
                let after = hardware.read(&self.epoch);
                for ((skipped, before), after) in
                    self.skipped.iter().zip(before.values()).zip(after.values())
                {
                    skipped.set(skipped.get().wrapping_add(after.wrapping_sub(*before)));
                }
            }
        }
        snapshot
    }
}
