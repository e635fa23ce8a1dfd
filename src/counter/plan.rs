//! From the events asked for to what will be opened on this machine.

use super::builder::Options;
use super::kernel_group::{KernelGroup, Placement, Tally};
use super::refusal::Refusal;
use super::stepper::Stepper;
use super::{Caveat, caveat, irq, probe};
use crate::cpu::Cpu;
use crate::event::{Encoding, Recipe};
use crate::sys::{ProcessMark, Scope};
use crate::{Error, ErrorKind, Event, Result};

/// An event and whether the machine may lack it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wanted {
    pub event: Event,
    pub optional: bool,
}

/// Where an event's count comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Slot {
    Absent,
    Clock,
    Stepped,
    /// An index into [`Plan::tallies`].
    Tally(usize),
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
    pub tallies: Vec<Tally>,
    pub notes: Notes,
    pub cpu: Cpu,
    pub process: ProcessMark,
}

impl Plan {
    pub fn new(wanted: &[Wanted], options: &Options, placement: Placement) -> Result<Self> {
        let process = ProcessMark::new().map_err(|errno| match errno.0 {
            libc::ENOSYS | libc::EINVAL => Refusal::NoPerfEvents(errno).of(wanted[0].event),
            _ => Refusal::Os(errno).of(wanted[0].event),
        })?;
        let cpu = Cpu::detect();
        let mut notes = Notes::default();
        let mut slots = vec![Slot::Absent; wanted.len()];
        let mut tallies = Vec::new();
        for (at, &Wanted { event, optional }) in wanted.iter().enumerate() {
            let resolved = match event.recipe() {
                Recipe::WallTime => {
                    slots[at] = Slot::Clock;
                    continue;
                }
                Recipe::Stepped => match Stepper::check() {
                    Ok(()) => {
                        slots[at] = Slot::Stepped;
                        continue;
                    }
                    Err(error) => Err(error),
                },
                Recipe::Kernel(encoding) => Ok((Tally::plain(event, encoding), None)),
                Recipe::PerCore(encodings) => Ok((Tally::plain(event, encodings[0]), None)),
                Recipe::InstructionsMinus(subtrahend) => {
                    irq::choose(event, subtrahend, &cpu, options.irq_event).map(
                        |(minus, caveat)| {
                            (
                                Tally {
                                    event,
                                    counted: Encoding::INSTRUCTIONS,
                                    subtracted: Some(minus),
                                },
                                caveat,
                            )
                        },
                    )
                }
            };
            let tried = match resolved {
                Ok((tally, _)) if optional => try_alone(tally, placement).and(resolved),
                _ => resolved,
            };
            match tried {
                Ok((tally, caveat)) => {
                    tallies.push((at, tally));
                    notes.caveats.extend(caveat);
                }
                Err(error) if optional && means_absent(error.kind()) => notes.absent.push(error),
                Err(error) => return Err(error),
            }
        }
        tallies.sort_by_key(|(_, tally)| reading_order(tally));
        for (index, (at, _)) in tallies.iter().enumerate() {
            slots[*at] = Slot::Tally(index);
        }
        let tallies: Vec<Tally> = tallies.into_iter().map(|(_, tally)| tally).collect();
        notes.caveats.dedup();
        notes.caveats.extend(caveat::of_machine(&cpu, &tallies));
        let events = wanted.iter().map(|wanted| wanted.event).collect();
        Ok(Self {
            events,
            slots,
            tallies,
            notes,
            cpu,
            process,
        })
    }

    /// The hardware tallies, and the rest.
    pub fn split(&self) -> (&[Tally], &[Tally]) {
        self.tallies
            .split_at(self.tallies.partition_point(Tally::is_hardware))
    }
}

fn reading_order(tally: &Tally) -> [bool; 4] {
    let counts = |event| tally.counted.counts_same_as(event);
    [
        tally.is_hardware(),
        tally.subtracted.is_some(),
        counts(Encoding::INSTRUCTIONS),
        counts(Encoding::BRANCHES),
    ]
    .map(|first| !first)
}

fn try_alone(tally: Tally, placement: Placement) -> Result<()> {
    // A process that may not be watched is an error, and no sign that the event is absent.
    let on_cpu = matches!(placement.scope, Scope::Cpu(_));
    KernelGroup::open(
        &[tally],
        if on_cpu {
            placement
        } else {
            Placement::THIS_THREAD
        },
    )?;
    probe::check(&[tally])
}

fn means_absent(kind: ErrorKind) -> bool {
    use ErrorKind::{NoIrqEvent, NoPmu, NotCounting, PermissionDenied, Seccomp, Unsupported};
    matches!(
        kind,
        NoPmu | Unsupported | PermissionDenied | Seccomp | NoIrqEvent | NotCounting
    )
}
