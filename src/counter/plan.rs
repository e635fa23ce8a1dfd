//! From the events asked for to what will be opened on this machine.

use super::builder::Options;
use super::confinement::Confinement;
use super::hybrid_group::HybridGroup;
use super::instrumented::Engine;
use super::kernel_group::{Placement, PlannedEvent};
use super::refusal::Refusal;
use super::topology::Topology;
use super::{Caveat, caveat, irq, probe};
use crate::cpu::Cpu;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Braces, Encoding, Event, Pmu, Quantity, Recipe};
use crate::sys::{Errno, ProcessMark, Scope};

/// An event and whether the machine may lack it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wanted {
    pub event: Event,
    pub optional: bool,
    /// The `{...}` that it was written in.
    pub braces: Option<Braces>,
}

/// Where an event's count comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Absent,
    Clock,
    /// One of the totals of [`Plan::engine`].
    Instrumented(Quantity),
    /// An index into [`Plan::tallies`].
    PlannedEvent(usize),
    /// The first and the last of several tallies in a row that are added up.
    Sum(usize, usize),
}

/// What every handle can tell about its events.
#[derive(Debug, Default)]
pub(super) struct Notes {
    pub absent: Vec<Error>,
    pub caveats: Vec<Caveat>,
}

pub(super) struct Plan {
    pub events: Vec<Event>,
    pub slots: Vec<Slot>,
    /// In the order of reading: instructions, which belong next to the fence, then branches, other
    /// hardware events and software events.
    pub tallies: Vec<PlannedEvent>,
    pub engine: Option<Engine>,
    pub notes: Notes,
    pub cpu: Cpu,
    pub topology: Topology,
    /// Keeps the thread on the one type of core in `topology`.
    pub confinement: Option<Confinement>,
    pub process: ProcessMark,
}

impl Plan {
    pub fn new(wanted: &[Wanted], options: &Options, placement: Placement) -> Result<Self> {
        let process = ProcessMark::new().map_err(|errno| unmarked(wanted[0].event, errno))?;
        let cpu = Cpu::detect();
        let mut topology = Topology::detect(&cpu, placement.target);
        let confinement = (options.pin_to_core_type && topology.migrates)
            .then(|| confine(&mut topology, wanted))
            .transpose()?;
        let placed = |tally: PlannedEvent| {
            Ok((
                PlannedEvent {
                    cores: topology.cores_for(&tally),
                    ..tally
                },
                None,
            ))
        };
        let events: Vec<Event> = wanted.iter().map(|wanted| wanted.event).collect();
        let mut notes = Notes {
            absent: options.passed_over.clone(),
            caveats: Vec::new(),
        };
        let mut engine = None;
        let mut slots = vec![Slot::Absent; wanted.len()];
        let mut tallies = Vec::new();
        for (
            at,
            &Wanted {
                event,
                optional,
                braces,
            },
        ) in wanted.iter().enumerate()
        {
            let resolved = match event.recipe() {
                Recipe::WallTime => {
                    slots[at] = Slot::Clock;
                    continue;
                }
                Recipe::Instrumented(instrument, quantity) => {
                    match Engine::check(instrument, event) {
                        Ok(()) => {
                            slots[at] = Slot::Instrumented(quantity);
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
                Ok((tally, _)) if optional => try_alone(tally, &topology, placement).and(resolved),
                _ => resolved,
            };
            match tried {
                Ok((tally, caveat)) => {
                    tallies.push((at, PlannedEvent { braces, ..tally }));
                    if let Recipe::Sum([_, others @ ..]) = event.recipe() {
                        let on = |&counted| PlannedEvent {
                            counted,
                            braces,
                            ..tally
                        };
                        tallies.extend(others.iter().map(|unit| (at, on(unit))));
                    }
                    notes.caveats.extend(caveat);
                }
                Err(error) if optional && means_absent(error.kind()) => notes.absent.push(error),
                Err(error) => return Err(error),
            }
        }
        tallies.sort_by_key(|(_, tally)| reading_order(tally));
        for (index, (at, _)) in tallies.iter().enumerate() {
            slots[*at] = match slots[*at] {
                Slot::PlannedEvent(first) | Slot::Sum(first, _) => Slot::Sum(first, index),
                _ => Slot::PlannedEvent(index),
            };
        }
        let tallies: Vec<PlannedEvent> = tallies.into_iter().map(|(_, tally)| tally).collect();
        notes.caveats.dedup();
        notes.caveats.extend(caveat::of_machine(&cpu, &tallies));
        Ok(Self {
            events,
            slots,
            tallies,
            engine,
            notes,
            cpu,
            topology,
            confinement,
            process,
        })
    }

    /// The hardware tallies, and the rest.
    pub fn split(&self) -> (&[PlannedEvent], &[PlannedEvent]) {
        self.tallies
            .split_at(self.tallies.partition_point(PlannedEvent::is_hardware))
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

fn reading_order(tally: &PlannedEvent) -> [bool; 4] {
    let counts = |event| tally.counted.counts_same_as(event);
    [
        tally.is_hardware(),
        tally.subtracted.is_some(),
        counts(Encoding::INSTRUCTIONS),
        counts(Encoding::BRANCHES),
    ]
    .map(|first| !first)
}

fn confine(topology: &mut Topology, wanted: &[Wanted]) -> Result<Confinement> {
    let named = wanted
        .iter()
        .find_map(|wanted| match wanted.event.recipe() {
            Recipe::Kernel(encoding) if encoding.pmu == Pmu::Core => Some(encoding.pmu_number()),
            _ => None,
        });
    topology
        .narrow(named)
        .and_then(Confinement::to)
        .ok_or_else(|| Refusal::NoCoreType.of(wanted[0].event))
}

fn try_alone(tally: PlannedEvent, topology: &Topology, placement: Placement) -> Result<()> {
    // A process that may not be watched is an error, and no sign that the event is absent.
    let on_cpu = matches!(placement.scope, Scope::Cpu(_));
    HybridGroup::open(
        &[tally],
        tally.cores,
        topology,
        if on_cpu {
            placement
        } else {
            Placement::THIS_THREAD
        },
    )?;
    probe::check(&[tally], topology)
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
