//! From the events asked for to what will be opened on this machine.

mod bias;
pub(crate) mod irq;
mod irq_trial;

use crate::counter::count::Caveat;
use crate::counter::instrumented::Engine;
use crate::counter::perf::{Confinement, HybridGroup, Placement, PlannedEvent, Topology, probe};
use crate::counter::refusal::Refusal;
use crate::counter::request::{Options, RequestedEvent};
use crate::cpu::Cpu;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Encoding, Event, Pmu, Quantity, Recipe};
use crate::sys::{Errno, ProcessMark, Scope};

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
        let placed = |planned: PlannedEvent| {
            Ok((
                PlannedEvent {
                    cores: topology.cores_for(&planned),
                    ..planned
                },
                None,
            ))
        };
        let events: Vec<Event> = requested.iter().map(|requested| requested.event).collect();
        let mut notes = Notes {
            absent: options.passed_over.clone(),
            caveats: Vec::new(),
        };
        let mut engine = None;
        let mut sources = vec![CountSource::Absent; requested.len()];
        let mut kernel_events = Vec::new();
        for (
            at,
            &RequestedEvent {
                event,
                optional,
                braces,
            },
        ) in requested.iter().enumerate()
        {
            let resolved = match event.recipe() {
                Recipe::WallTime => {
                    sources[at] = CountSource::Clock;
                    continue;
                }
                Recipe::Instrumented(instrument, quantity) => {
                    match Engine::check(instrument, event) {
                        Ok(()) => {
                            sources[at] = CountSource::Instrumented(quantity);
                            engine = Some(Engine::new(instrument, &events, options));
                            continue;
                        }
                        Err(error) => Err(error),
                    }
                }
                Recipe::Kernel(encoding) => placed(PlannedEvent::plain(event, encoding)),
                Recipe::PerCore(by_core) => placed(PlannedEvent {
                    by_core,
                    ..PlannedEvent::plain(event, by_core[0])
                }),
                Recipe::Sum(units) => placed(PlannedEvent::plain(event, units[0])),
                Recipe::Lacking(lacking) => Err(lacking.error()),
                Recipe::InstructionsMinus(subtrahend) => {
                    irq::choose(event, subtrahend, &cpu, &topology, options.irq_event)
                }
            };
            let tried = match resolved {
                Ok((planned, _)) if optional => {
                    try_alone(planned, &topology, placement).and(resolved)
                }
                _ => resolved,
            };
            match tried {
                Ok((planned, caveat)) => {
                    kernel_events.push((at, PlannedEvent { braces, ..planned }));
                    if let Recipe::Sum([_, others @ ..]) = event.recipe() {
                        let on = |&counted| PlannedEvent {
                            counted,
                            braces,
                            ..planned
                        };
                        kernel_events.extend(others.iter().map(|unit| (at, on(unit))));
                    }
                    notes.caveats.extend(caveat);
                }
                Err(error) if optional && means_absent(error.kind()) => notes.absent.push(error),
                Err(error) => return Err(error),
            }
        }
        kernel_events.sort_by_key(|(_, planned)| reading_order(planned));
        for (index, (at, _)) in kernel_events.iter().enumerate() {
            sources[*at] = match sources[*at] {
                CountSource::Kernel(first) | CountSource::Sum(first, _) => {
                    CountSource::Sum(first, index)
                }
                _ => CountSource::Kernel(index),
            };
        }
        let kernel_events: Vec<PlannedEvent> = kernel_events
            .into_iter()
            .map(|(_, planned)| planned)
            .collect();
        notes.caveats.dedup();
        notes.caveats.extend(bias::of_machine(&cpu, &kernel_events));
        Ok(Self {
            events,
            sources,
            kernel_events,
            engine,
            notes,
            cpu,
            topology,
            confinement,
            process,
        })
    }

    /// The hardware events, and the rest.
    pub fn split(&self) -> (&[PlannedEvent], &[PlannedEvent]) {
        self.kernel_events.split_at(
            self.kernel_events
                .partition_point(PlannedEvent::is_hardware),
        )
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
    let named = requested
        .iter()
        .find_map(|requested| match requested.event.recipe() {
            Recipe::Kernel(encoding) if encoding.pmu == Pmu::Core => Some(encoding.pmu_number()),
            _ => None,
        });
    topology
        .narrow(named)
        .and_then(Confinement::to)
        .ok_or_else(|| Refusal::NoCoreType.of(requested[0].event))
}

fn try_alone(planned: PlannedEvent, topology: &Topology, placement: Placement) -> Result<()> {
    // Another task is not tried here. Being refused access to it must be an error, and must not
    // make the event look absent.
    let on_cpu = matches!(placement.scope, Scope::Cpu(_));
    HybridGroup::open(
        &[planned],
        planned.cores,
        topology,
        if on_cpu {
            placement
        } else {
            Placement::THIS_THREAD
        },
    )?;
    probe::check(&[planned], topology)
}

fn means_absent(kind: ErrorKind) -> bool {
    use ErrorKind::{NoIrqEvent, NoPmu, NotCounting, PermissionDenied, Seccomp, Unsupported};
    matches!(
        kind,
        NoPmu
            | Unsupported
            | PermissionDenied
            | Seccomp
            | NoIrqEvent
            | NotCounting
            | ErrorKind::UnknownEvent
    )
}
