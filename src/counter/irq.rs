//! Choosing the event that is subtracted from the instruction count, and testing a doubtful one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::confinement::Confinement;
use super::kernel_group::{HEADER_WORDS, KernelGroup, ReadFailure, Tally};
use super::topology::{Cores, Topology};
use super::{Caveat, probe};
use crate::cpu::{Cpu, IrqEvent};
use crate::error::Cause;
use crate::event::{Encoding, Subtrahend};
use crate::{Error, ErrorKind, Event, Result, sys};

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
) -> Result<(Tally, Option<Caveat>)> {
    let known = match subtrahend {
        Subtrahend::Irqs => cpu.irq_event(),
        Subtrahend::R0420 => cpu.r0420_event(),
    };
    let instructions = Tally::plain(event, Encoding::INSTRUCTIONS);
    let subtracting = |config| {
        let tally = Tally {
            subtracted: Some(Encoding::raw(config)),
            ..instructions
        };
        Tally {
            cores: topology.cores_for(&tally),
            ..tally
        }
    };
    let unlisted = Some(Caveat::UnlistedIrqEvent);
    let doubt = match (
        chosen_by_user.filter(|_| matches!(subtrahend, Subtrahend::Irqs)),
        known,
    ) {
        (Some(config), IrqEvent::Listed(listed)) if config == listed => {
            return Ok((subtracting(config), None));
        }
        (Some(config), _) | (None, IrqEvent::Tested(config)) => {
            return Ok((subtracting(config), unlisted));
        }
        (None, IrqEvent::Listed(config)) => return Ok((subtracting(config), None)),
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
    probe::check_on_one_pmu(&[instructions])?;
    Err(Error::new(NoIrqEvent {
        event,
        cpu: cpu.clone(),
        doubt,
    }))
}

/// The tally, kept to the types of core where the candidate holds, or the verdict if there is none.
fn try_on_each_core_type(
    tally: Tally,
    config: u64,
    topology: &Topology,
) -> Result<Result<Tally, Verdict>> {
    let mut verdicts = Vec::new();
    for core in topology.types_in(tally.cores) {
        // If the thread may not go there, the trial sees nothing and soon gives up.
        let _confined = Confinement::to(core);
        verdicts.push((core, try_candidate(tally.on(core), config)?));
    }
    let Some(&(_, first)) = verdicts.first() else {
        let verdict = try_candidate(tally, config)?;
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
        Ok(Tally { cores, ..tally })
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Confirmed,
    Refuted,
    Inconclusive,
}

/// A trial ends early once this many interrupted loops in a row came out right.
const AMPLE_INTERRUPTED: u32 = 10;
const FEWEST_INTERRUPTED: u32 = 4;
/// It gives up once both are spent. The second matters where instructions are slow, as in emulators.
const TIME_BUDGET: Duration = Duration::from_millis(400);
const INSTRUCTION_BUDGET: u64 = 60_000;
/// After so many in a row, the thread is taken to be on another type of core for good.
const MISSED_LOOPS: u32 = 4;
/// Loops grow to about this long, so that most interrupts arrive in user mode.
const LOOP_TIME: Duration = Duration::from_micros(100);

/// Runs loops of known length, and looks at what is counted beyond that length.
fn try_candidate(tally: Tally, config: u64) -> Result<Verdict> {
    // The CPU does not change, and each thread of a profiler opens a reader.
    static CONFIRMED: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];
    let key = u64::from(tally.core_pmu.unwrap_or(0)) << 32 | config;
    if CONFIRMED
        .iter()
        .any(|confirmed| confirmed.load(Ordering::Relaxed) == key)
    {
        return Ok(Verdict::Confirmed);
    }
    let instructions = Tally {
        subtracted: None,
        ..tally
    };
    probe::check_on_one_pmu(&[instructions])?;
    let group = KernelGroup::open_pinned(&[
        instructions,
        Tally {
            counted: Encoding::raw(config),
            ..instructions
        },
    ])?;
    group
        .enable()
        .map_err(|errno| group.error(ReadFailure::Os(errno)))?;

    let (started, mut executed, mut iterations) = (Instant::now(), 0, 256);
    let (mut evidence, mut missed_in_a_row) = (Evidence::default(), 0);
    // The first loop pages the code in, and each fault counts as an instruction.
    run_loop(&group, iterations).map_err(|failure| group.error(failure))?;
    let verdict = loop {
        // Uneven lengths keep the loops from falling in step with the timer.
        let length = iterations + executed % 127;
        let loop_started = Instant::now();
        let observation = run_loop(&group, length).map_err(|failure| group.error(failure))?;
        if loop_started.elapsed() < LOOP_TIME && iterations < 1 << 24 {
            iterations *= 2;
        }
        executed += length * sys::SPIN_INSTRUCTIONS;
        missed_in_a_row = if observation.is_some() {
            0
        } else {
            missed_in_a_row + 1
        };
        if missed_in_a_row == MISSED_LOOPS {
            break Verdict::Inconclusive;
        }
        if let Some(verdict) = observation.and_then(|observation| evidence.add(observation)) {
            break verdict;
        }
        if executed > INSTRUCTION_BUDGET && started.elapsed() > TIME_BUDGET {
            break evidence
                .verdict(FEWEST_INTERRUPTED)
                .unwrap_or(Verdict::Inconclusive);
        }
    };
    if verdict == Verdict::Confirmed {
        CONFIRMED.iter().find(|free| {
            free.compare_exchange(0, key, Ordering::Relaxed, Ordering::Relaxed)
                .is_ok()
        });
    }
    Ok(verdict)
}

#[derive(Clone, Copy)]
struct Observation {
    /// Instructions counted beyond the loop's own.
    excess: u64,
    candidate: u64,
}

/// `None` if the group missed part of the loop. Never inlined, so that its own length is constant.
#[inline(never)]
fn run_loop(group: &KernelGroup, iterations: u64) -> Result<Option<Observation>, ReadFailure> {
    let (mut start, mut end) = ([0; HEADER_WORDS + 2], [0; HEADER_WORDS + 2]);
    let start = group.read(&mut start)?;
    sys::spin(iterations);
    let end = group.read(&mut end)?;
    let [instructions, candidate] = [0, 1].map(|at| end.values[at].wrapping_sub(start.values[at]));
    let excess = instructions.wrapping_sub(iterations * sys::SPIN_INSTRUCTIONS);
    Ok((start.times.missed() == end.times.missed()).then_some(Observation { excess, candidate }))
}

/// An unbroken run of loops whose excess was the same once the candidate was taken off.
#[derive(Default)]
struct Evidence {
    first: Option<Observation>,
    interrupted: u32,
    /// Whether the plain count varied, so that subtraction had something to steady.
    varied: bool,
    restarted: bool,
}

impl Evidence {
    fn add(&mut self, seen: Observation) -> Option<Verdict> {
        let first = *self.first.get_or_insert(seen);
        if seen.excess.wrapping_sub(seen.candidate) != first.excess.wrapping_sub(first.candidate) {
            // One stray page fault or system-management interrupt is forgiven.
            let again = self.restarted;
            *self = Self {
                restarted: true,
                ..Self::default()
            };
            return again.then_some(Verdict::Refuted);
        }
        self.interrupted += u32::from(seen.candidate > 0);
        self.varied |= seen.excess != first.excess;
        self.verdict(AMPLE_INTERRUPTED)
    }

    fn verdict(&self, interrupted: u32) -> Option<Verdict> {
        (self.varied && self.interrupted >= interrupted).then_some(Verdict::Confirmed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every third loop takes an interrupt; `candidate` gets the loop's number and that fact.
    fn judge(candidate: impl Fn(u64, u64) -> u64) -> Option<Verdict> {
        let mut evidence = Evidence::default();
        (0..200).find_map(|round| {
            let interrupts = u64::from(round % 3 == 1);
            evidence.add(Observation {
                excess: 40 + interrupts,
                candidate: candidate(round, interrupts),
            })
        })
    }

    #[test]
    fn only_an_event_that_follows_the_interrupts_is_confirmed() {
        assert_eq!(judge(|_, interrupts| interrupts), Some(Verdict::Confirmed));
        assert_eq!(
            judge(|round, interrupts| interrupts * u64::from(round != 7)),
            Some(Verdict::Confirmed)
        );
        assert_eq!(judge(|_, _| 0), Some(Verdict::Refuted));
        assert_eq!(judge(|_, _| 12), Some(Verdict::Refuted));
        assert_eq!(
            judge(|_, interrupts| 2 * interrupts),
            Some(Verdict::Refuted)
        );
        assert_eq!(
            judge(|round, interrupts| interrupts * (round % 2)),
            Some(Verdict::Refuted)
        );
    }

    #[test]
    fn a_constant_count_with_no_interrupts_proves_nothing() {
        let mut evidence = Evidence::default();
        assert!((0..200).all(|_| {
            evidence
                .add(Observation {
                    excess: 40,
                    candidate: 12,
                })
                .is_none()
        }));
        assert_eq!(evidence.verdict(FEWEST_INTERRUPTED), None);
    }
}
