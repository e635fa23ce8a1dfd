//! Choosing the event that is subtracted from the instruction count, and testing a doubtful one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::kernel_group::{HEADER_WORDS, KernelGroup, ReadFailure, Tally};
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

/// The encoding to subtract for `event`, with a caveat unless the vendor lists it.
pub(super) fn choose(
    event: Event,
    subtrahend: Subtrahend,
    cpu: &Cpu,
    chosen_by_user: Option<u64>,
) -> Result<(Encoding, Option<Caveat>)> {
    let known = match subtrahend {
        Subtrahend::Irqs => cpu.irq_event(),
        Subtrahend::R0420 => cpu.r0420_event(),
    };
    let unlisted = |config| Ok((Encoding::raw(config), Some(Caveat::UnlistedIrqEvent)));
    let instructions = Tally::plain(event, Encoding::INSTRUCTIONS);
    let doubt = match (
        chosen_by_user.filter(|_| matches!(subtrahend, Subtrahend::Irqs)),
        known,
    ) {
        (Some(config), IrqEvent::Listed(listed)) if config == listed => {
            return Ok((Encoding::raw(config), None));
        }
        (Some(config), _) | (None, IrqEvent::Tested(config)) => return unlisted(config),
        (None, IrqEvent::Listed(config)) => return Ok((Encoding::raw(config), None)),
        (None, IrqEvent::Candidate(config)) => match try_candidate(instructions, config)? {
            Verdict::Confirmed => return unlisted(config),
            Verdict::Refuted => Doubt::Refuted(config),
            Verdict::Inconclusive => Doubt::Inconclusive(config),
        },
        (None, IrqEvent::CountsSomethingElse { config, meaning }) => {
            Doubt::CountsSomethingElse { config, meaning }
        }
        (None, IrqEvent::Unknown) => Doubt::Unknown,
    };
    // If instructions cannot be counted at all, that is the thing to say.
    probe::check(&[instructions])?;
    Err(Error::new(NoIrqEvent {
        event,
        cpu: cpu.clone(),
        doubt,
    }))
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
const INSTRUCTION_BUDGET: u64 = 100_000;
/// Loops grow to about this long, so that most interrupts arrive in user mode.
const LOOP_TIME: Duration = Duration::from_micros(100);

/// Runs loops of known length, and looks at what is counted beyond that length.
fn try_candidate(instructions: Tally, config: u64) -> Result<Verdict> {
    // The CPU does not change, and each thread of a profiler opens a reader.
    static CONFIRMED: AtomicU64 = AtomicU64::new(u64::MAX);
    if CONFIRMED.load(Ordering::Relaxed) == config {
        return Ok(Verdict::Confirmed);
    }
    probe::check(&[instructions])?;
    let group = KernelGroup::open_pinned(&[
        instructions,
        Tally::plain(instructions.event, Encoding::raw(config)),
    ])?;
    group
        .enable()
        .map_err(|errno| group.error(ReadFailure::Os(errno)))?;

    let (started, mut executed, mut iterations) = (Instant::now(), 0, 256);
    let mut evidence = Evidence::default();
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
        CONFIRMED.store(config, Ordering::Relaxed);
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
