//! From the events asked for to what will be opened on this machine.

pub(crate) mod irq;
mod irq_trial;

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use super::count::Caveat;
use super::instrumented::Engine;
use super::perf::{HybridGroup, KernelGroup, Placement, PlannedEvent, Topology, probe};
use super::refusal::Refusal;
use super::request::{Options, RequestedEvent};
use crate::counter::undo::Confinement;
use crate::cpu::{Cpu, SPEC_LOCK_MAP_EVENT};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Encoding, Event, Pmu, Quantity, Recipe};
use crate::sys::{Errno, PerfTarget, ProcessMark};

/// Where an event's count comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum CountSource {
    Absent,
    Clock,
    /// One of the totals of [`Plan::engine`].
    Instrumented(Quantity),
    /// An index into [`Plan::kernel_events`].
    Kernel(usize),
    /// The first and the last index of a run of kernel events that are added up.
    Sum(usize, usize),
}

/// What every handle can tell about its events.
#[derive(Debug, Default)]
pub(crate) struct Notes {
    pub absent: Vec<Error>,
    pub caveats: Vec<Caveat>,
}

pub(super) struct Plan {
    pub events: Vec<Event>,
    pub sources: Vec<CountSource>,
    /// In the order of reading: instructions, which belong next to the fence, then branches, other
    /// hardware events and software events.
    pub kernel_events: Vec<PlannedEvent>,
    pub engine: Option<Engine>,
    pub notes: Notes,
    pub cpu: Cpu,
    pub topology: Topology,
    /// Keeps the thread on the one type of core in `topology`.
    pub confinement: Option<Confinement>,
    pub process: ProcessMark,
}

impl Plan {
    pub fn new(
        requested: &[RequestedEvent],
        options: &Options,
        placement: Placement,
    ) -> Result<Self> {
        let process = ProcessMark::new().map_err(|errno| unmarked(requested[0].event, errno))?;
        let cpu = Cpu::detect();
        let mut topology = Topology::detect(&cpu, placement.target);
        let confinement = (options.pin_to_core_type && topology.migrates)
            .then(|| confine(&mut topology, requested))
            .transpose()?;
        let mut plan = Self {
            events: requested.iter().map(|it| it.event).collect(),
            sources: vec![CountSource::Absent; requested.len()],
            kernel_events: Vec::new(),
            engine: None,
            notes: Notes::default(),
            cpu,
            topology,
            confinement,
            process,
        };
        plan.notes.absent.clone_from(&options.passed_over);
        let mut found = Vec::new();
        for (at, request) in requested.iter().enumerate() {
            match plan.resolve(at, request, options, placement) {
                Ok(units) => found.extend(units.into_iter().map(|unit| (at, unit))),
                Err(error) if request.optional && means_absent(error.kind()) => {
                    plan.notes.absent.push(error)
                }
                Err(error) => return Err(error),
            }
        }
        found.sort_by_key(|(_, planned)| reading_order(planned));
        for (index, (at, planned)) in found.into_iter().enumerate() {
            plan.kernel_events.push(planned);
            plan.sources[at] = match plan.sources[at] {
                CountSource::Kernel(first) | CountSource::Sum(first, _) => {
                    CountSource::Sum(first, index)
                }
                _ => CountSource::Kernel(index),
            };
        }
        let biases = biases_of(&plan.cpu, &plan.kernel_events);
        plan.notes.caveats.dedup();
        plan.notes.caveats.extend(biases);
        Ok(plan)
    }

    /// Returns the kernel events that add up to the event at `at`, or else records its other source.
    fn resolve(
        &mut self,
        at: usize,
        request: &RequestedEvent,
        options: &Options,
        placement: Placement,
    ) -> Result<Vec<PlannedEvent>> {
        let (event, topology) = (request.event, &self.topology);
        let placed = |counted, by_core| {
            let mut planned = PlannedEvent::plain(event, counted);
            planned.by_core = by_core;
            (topology.place(planned), None)
        };
        let (mut planned, caveat) = match event.recipe() {
            Recipe::WallTime => {
                self.sources[at] = CountSource::Clock;
                return Ok(Vec::new());
            }
            Recipe::Instrumented(instrument, quantity) => {
                Engine::check(instrument, event)?;
                self.sources[at] = CountSource::Instrumented(quantity);
                self.engine = Some(Engine::new(instrument, &self.events, options));
                return Ok(Vec::new());
            }
            Recipe::Kernel(encoding) => placed(encoding, &[]),
            Recipe::PerCore(by_core) => placed(by_core[0], by_core),
            Recipe::Sum(units) => placed(units[0], &[]),
            Recipe::Usage(_) => return Err(Refusal::OnlyForCommands.of(event)),
            Recipe::Lacking(lacking) => return Err(lacking.error()),
            Recipe::InstructionsMinus(subtrahend) => {
                irq::choose(event, subtrahend, &self.cpu, topology, options.irq_event)?
            }
        };
        if request.optional {
            try_alone(planned, topology, placement)?;
        }
        planned.braces = request.braces;
        self.notes.caveats.extend(caveat);
        let unit = |&counted| PlannedEvent { counted, ..planned };
        Ok(match event.recipe() {
            Recipe::Sum(units) => units.iter().map(unit).collect(),
            _ => vec![planned],
        })
    }

    /// The hardware events, and the rest.
    pub fn split(&self) -> (&[PlannedEvent], &[PlannedEvent]) {
        let events = &self.kernel_events;
        events.split_at(events.partition_point(PlannedEvent::is_hardware))
    }
}

/// Explains a system that cannot tell a forked child from its parent, as none but Linux can.
fn unmarked(event: Event, errno: Errno) -> Error {
    let of_engine = (event.instrument()).and_then(|it| Engine::check(it, event).err());
    of_engine.unwrap_or_else(|| match errno.0 {
        libc::ENOSYS => Refusal::NoPerfEvents(errno).of(event),
        _ => Refusal::Os(errno).of(event),
    })
}

fn reading_order(planned: &PlannedEvent) -> [bool; 4] {
    let counts = |event| planned.counted.counts_same_as(event);
    [
        planned.is_hardware(),
        planned.subtracted.is_some(),
        counts(Encoding::INSTRUCTIONS),
        counts(Encoding::BRANCHES),
    ]
    .map(|first| !first)
}

fn confine(topology: &mut Topology, requested: &[RequestedEvent]) -> Result<Confinement> {
    let named = requested.iter().find_map(|it| match it.event.recipe() {
        Recipe::Kernel(encoding) if encoding.pmu == Pmu::Core => Some(encoding.pmu_number()),
        _ => None,
    });
    topology
        .narrow(named)
        .and_then(|core| Confinement::to(&core.cpus))
        .ok_or_else(|| Refusal::NoCoreType.of(requested[0].event))
}

fn try_alone(planned: PlannedEvent, topology: &Topology, placement: Placement) -> Result<()> {
    // Another task is not tried here. Being refused access to it must be an error, and must not
    // make the event look absent.
    let placement = match placement.scope {
        PerfTarget::Cpu(_) => placement,
        _ => Placement::THIS_THREAD,
    };
    HybridGroup::open(&[planned], planned.cores, topology, placement)?;
    probe::check(&[planned], topology)
}

fn means_absent(kind: ErrorKind) -> bool {
    use ErrorKind as K;
    let is_forbidden = matches!(kind, K::PermissionDenied | K::Seccomp);
    let is_unknown = matches!(kind, K::UnknownEvent | K::NoIrqEvent);
    is_forbidden || is_unknown || matches!(kind, K::NoPmu | K::Unsupported | K::NotCounting)
}

/// The biases that affect these events, apart from those of a subtracted event.
fn biases_of(cpu: &Cpu, members: &[PlannedEvent]) -> Vec<Caveat> {
    let counts = |event| members.iter().any(|it| it.counted.counts_same_as(event));
    if !counts(Encoding::INSTRUCTIONS) && !counts(Encoding::BRANCHES) {
        return Vec::new();
    }
    let findings = [
        (Caveat::SpecLockMap, cpu.is_zen() && spec_lock_map_is_on()),
        (Caveat::AmdGuest, cpu.is_amd() && cpu.is_guest),
        (Caveat::InterruptReturnErratum, cpu.overcounts_iret()),
    ];
    findings
        .into_iter()
        .filter_map(|(caveat, found)| found.then_some(caveat))
        .collect()
}

/// An event counts speculative locks; one atomic instruction moves it if they are on.
fn spec_lock_map_is_on() -> bool {
    let code = SPEC_LOCK_MAP_EVENT;
    let lock = || _ = black_box(&AtomicU32::new(0)).fetch_add(1, Ordering::SeqCst);
    KernelGroup::open_pinned(&[PlannedEvent::plain(Event::raw(code), Encoding::raw(code))])
        .and_then(|group| probe::count(&group, lock))
        .is_ok_and(|counts| counts.is_some_and(|counts| counts[0] > 0))
}
