//! Choosing the event that is subtracted from the instruction count.

use super::confinement::Confinement;
use super::irq_trial::{self, Budget, Verdict, try_candidate};
use super::kernel_group::PlannedEvent;
use super::topology::{Cores, Topology};
use super::{Caveat, probe};
use crate::cpu::{Cpu, IrqEvent};
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::event::{Encoding, Event, Subtrahend};

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot count `{event}` on {cpu}: {doubt}; use `instructions:u`, or use \
     `instructions-minus-irqs:u` and name the raw event with `Builder::irq_event`"
)]
struct NoIrqEvent {
    event: Event,
    cpu: Cpu,
    doubt: Doubt,
}

#[derive(Debug, thiserror::Error)]
enum Doubt {
    #[error("no event is known to count what must be subtracted")]
    Unknown,
    #[error("the usual interrupt event, r{config:04x}, counts {meaning} there")]
    CountsSomethingElse { config: u64, meaning: &'static str },
    #[error("the unconfirmed event r{0:04x} did not steady a known loop")]
    Refuted(u64),
    #[error(
        "a trial of the unconfirmed event r{0:04x} was inconclusive, as it saw too few interrupts"
    )]
    Inconclusive(u64),
}

impl Cause for NoIrqEvent {
    fn kind(&self) -> ErrorKind {
        ErrorKind::NoIrqEvent
    }
}

/// The tally for `event`, with a caveat unless the vendor lists what it subtracts.
pub(super) fn choose(
    event: Event,
    subtrahend: Subtrahend,
    cpu: &Cpu,
    topology: &Topology,
    chosen_by_user: Option<u64>,
) -> Result<(PlannedEvent, Option<Caveat>)> {
    let known = match subtrahend {
        Subtrahend::Irqs => cpu.irq_event(),
        Subtrahend::R0420 => cpu.r0420_event(),
    };
    let instructions = PlannedEvent::plain(event, Encoding::INSTRUCTIONS);
    let subtracting = |config| subtracting(event, config, topology);
    let trusting = |config, caveat| {
        let tally = subtracting(config);
        let is_dead = is_dead(tally, config, topology, Budget::SHORT);
        Ok((tally, is_dead.then_some(Caveat::DeadIrqEvent).or(caveat)))
    };
    let unlisted = Some(Caveat::UnlistedIrqEvent);
    let doubt = match (
        chosen_by_user.filter(|_| matches!(subtrahend, Subtrahend::Irqs)),
        known,
    ) {
        (Some(config), IrqEvent::Listed(listed)) if config == listed => {
            return trusting(config, None);
        }
        (Some(config), _) | (None, IrqEvent::Tested(config)) => {
            return trusting(config, unlisted);
        }
        (None, IrqEvent::Listed(config)) => return trusting(config, None),
        (None, IrqEvent::Candidate(config)) => {
            match try_on_each_core_type(subtracting(config), config, topology)? {
                Ok(tally) => return Ok((tally, unlisted)),
                Err(Verdict::Refuted) => Doubt::Refuted(config),
                Err(_) => Doubt::Inconclusive(config),
            }
        }
        (None, IrqEvent::CountsSomethingElse { config, meaning }) => {
            Doubt::CountsSomethingElse { config, meaning }
        }
        (None, IrqEvent::Unknown) => Doubt::Unknown,
    };
    // If instructions cannot be counted at all, that is the thing to say.
    probe::check_on_one_pmu(&[instructions], None)?;
    Err(Error::new(NoIrqEvent {
        event,
        cpu: cpu.clone(),
        doubt,
    }))
}

fn subtracting(event: Event, config: u64, topology: &Topology) -> PlannedEvent {
    let tally = PlannedEvent {
        subtracted: Some(Encoding::raw(config)),
        ..PlannedEvent::plain(event, Encoding::INSTRUCTIONS)
    };
    PlannedEvent {
        cores: topology.cores_for(&tally),
        ..tally
    }
}

/// Whether the subtracted event stands still on any type of core.
fn is_dead(tally: PlannedEvent, config: u64, topology: &Topology, budget: Budget) -> bool {
    let is_dead_on = |core| irq_trial::is_dead(tally, config, core, budget);
    match tally.cores {
        Cores::UNSPECIFIED => is_dead_on(None),
        cores => topology.types_in(cores).map(Some).any(is_dead_on),
    }
}

/// Gives an interrupt event that is taken on trust a longer trial than a handle has time for. If it
/// is dead, the handles that this process opens later say so.
#[cfg(feature = "cli")]
pub(crate) fn try_at_length() {
    let cpu = Cpu::detect();
    if let IrqEvent::Listed(config) | IrqEvent::Tested(config) = cpu.irq_event() {
        let topology = Topology::detect(&cpu, super::Target::ThisThread);
        let tally = subtracting(Event::INSTRUCTIONS_MINUS_IRQS, config, &topology);
        is_dead(tally, config, &topology, Budget::LONG);
    }
}

/// The tally, kept to the types of core where the candidate holds, or the verdict if there is none.
fn try_on_each_core_type(
    tally: PlannedEvent,
    config: u64,
    topology: &Topology,
) -> Result<Result<PlannedEvent, Verdict>> {
    let mut verdicts = Vec::new();
    for core in topology.types_in(tally.cores) {
        // If the thread may not go there, the trial sees nothing and soon gives up.
        let _confined = Confinement::to(core);
        verdicts.push((core, try_candidate(tally, config, Some(core))?));
    }
    let Some(&(_, first)) = verdicts.first() else {
        let verdict = try_candidate(tally, config, None)?;
        return Ok(if verdict == Verdict::Confirmed {
            Ok(tally)
        } else {
            Err(verdict)
        });
    };
    let cores = topology.select(|core| verdicts.contains(&(core, Verdict::Confirmed)));
    Ok(if cores == Cores::UNSPECIFIED {
        Err(first)
    } else {
        Ok(PlannedEvent { cores, ..tally })
    })
}
