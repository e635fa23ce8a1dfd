//! Choosing the event that is subtracted from the instruction count.

use super::irq_trial::{self, Budget, Verdict};
use crate::counter::count::Caveat;
use crate::counter::perf::{Cores, PlannedEvent, Topology, probe};
use crate::counter::request::Target;
use crate::counter::undo::Confinement;
use crate::cpu::{Cpu, IrqEvent};
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::event::{Encoding, Event, Subtrahend};

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot count `{event}` on {cpu}: {reason}; use `instructions:u`, or use \
     `instructions-minus-irqs:u` and name the raw event with `Builder::irq_event`"
)]
struct NoIrqEvent {
    event: Event,
    cpu: Cpu,
    reason: Reason,
}

#[derive(Debug, thiserror::Error)]
enum Reason {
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
    fn reason(&self) -> Option<String> {
        Some(self.reason.to_string())
    }

    fn kind(&self) -> ErrorKind {
        ErrorKind::NoIrqEvent
    }
}

/// Plans `event` as instructions minus an interrupt event. There is a caveat unless the vendor
/// lists that event.
pub(crate) fn choose(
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
        let planned = subtracting(config);
        let is_dead = is_dead(planned, config, topology, Budget::SHORT);
        Ok((planned, is_dead.then_some(Caveat::DeadIrqEvent).or(caveat)))
    };
    let unlisted = Some(Caveat::UnlistedIrqEvent);
    let chosen = chosen_by_user.filter(|_| matches!(subtrahend, Subtrahend::Irqs));
    let reason = match (chosen, known) {
        (Some(config), IrqEvent::Listed(it)) if config == it => return trusting(config, None),
        (Some(config), _) | (None, IrqEvent::Tested(config)) => return trusting(config, unlisted),
        (None, IrqEvent::Listed(config)) => return trusting(config, None),
        (None, IrqEvent::Candidate(config)) => {
            match try_on_each_core_type(subtracting(config), config, topology)? {
                Ok(planned) => return Ok((planned, unlisted)),
                Err(Verdict::Refuted) => Reason::Refuted(config),
                Err(_) => Reason::Inconclusive(config),
            }
        }
        (None, IrqEvent::CountsSomethingElse { config, meaning }) => {
            Reason::CountsSomethingElse { config, meaning }
        }
        (None, IrqEvent::Unknown) => Reason::Unknown,
    };
    // If instructions cannot be counted at all, that is the thing to say.
    probe::check_on_one_pmu(&[instructions], None)?;
    Err(Error::new(NoIrqEvent {
        event,
        cpu: cpu.clone(),
        reason,
    }))
}

fn subtracting(event: Event, config: u64, topology: &Topology) -> PlannedEvent {
    topology.place(PlannedEvent {
        subtracted: Some(Encoding::raw(config)),
        ..PlannedEvent::plain(event, Encoding::INSTRUCTIONS)
    })
}

/// Whether the subtracted event stands still on any type of core.
fn is_dead(planned: PlannedEvent, config: u64, topology: &Topology, budget: Budget) -> bool {
    (topology.each_in(planned.cores)).any(|core| irq_trial::is_dead(planned, config, core, budget))
}

/// Tries a trusted interrupt event for longer than opening a handle can afford. If it turns out not
/// to count, handles that this process opens later have a caveat.
pub fn try_at_length() {
    let cpu = Cpu::detect();
    if let IrqEvent::Listed(config) | IrqEvent::Tested(config) = cpu.irq_event() {
        let topology = Topology::detect(&cpu, Target::ThisThread);
        let planned = subtracting(Event::INSTRUCTIONS_MINUS_IRQS, config, &topology);
        is_dead(planned, config, &topology, Budget::LONG);
    }
}

/// Restricts `planned` to the types of core where the candidate is confirmed. If there are none,
/// returns the verdict.
fn try_on_each_core_type(
    planned: PlannedEvent,
    config: u64,
    topology: &Topology,
) -> Result<Result<PlannedEvent, Verdict>> {
    let mut verdicts = Vec::new();
    for core in topology.each_in(planned.cores) {
        // If the thread may not go there, the trial sees nothing and soon gives up.
        let _confined = core.and_then(|core| Confinement::to(&core.cpus));
        verdicts.push((core, irq_trial::try_candidate(planned, config, core)?));
    }
    let cores = topology.select(|core| verdicts.contains(&(Some(core), Verdict::Confirmed)));
    Ok(match (cores, verdicts[0].1) {
        (Cores::UNSPECIFIED, Verdict::Refuted | Verdict::Inconclusive) => Err(verdicts[0].1),
        _ => Ok(PlannedEvent { cores, ..planned }),
    })
}
