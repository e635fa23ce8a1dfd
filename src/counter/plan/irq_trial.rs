//! Trying an interrupt event against loops of known length.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::counter::perf::{HEADER_WORDS, KernelGroup, PlannedEvent, ReadFailure, probe};
use crate::counter::undo::Confinement;
use crate::cpu::CoreType;
use crate::error::Result;
use crate::event::Encoding;
use crate::sys::{self, Interner};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Confirmed,
    Refuted,
    Inconclusive,
}

/// A trial ends early once this many interrupted loops in a row came out right.
const AMPLE_INTERRUPTED: u32 = 10;
const FEWEST_INTERRUPTED: u32 = 4;
/// After this many missed loops in a row, we assume that the thread is on another type of core.
const MISSED_LOOPS: u32 = 4;
/// Loops grow to about this long, so that most interrupts arrive in user mode.
const LOOP_TIME: Duration = Duration::from_micros(100);

/// A trial gives up once it has used both the time and the instructions. The instructions matter in
/// emulators, where little runs in that time.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Budget {
    time: Duration,
    instructions: u64,
}

impl Budget {
    /// Just over one tick of the slowest kernel timer.
    pub const SHORT: Self = Self {
        time: Duration::from_millis(12),
        instructions: 3_000,
    };
    pub const LONG: Self = Self {
        time: Duration::from_millis(400),
        instructions: 60_000,
    };

    fn is_exceeded_by(self, spent: Self) -> bool {
        spent.time > self.time && spent.instructions > self.instructions
    }
}

/// Events whose trial need not be repeated, since each thread of a profiler opens a reader. Each has
/// its code, and the number of its PMU on a hybrid CPU.
type Tried = Interner<(u64, Option<u32>)>;

/// Whether subtracting the event makes the count of a loop exceed its length by a constant.
pub(super) fn try_candidate(
    planned: PlannedEvent,
    config: u64,
    core: Option<&CoreType>,
) -> Result<Verdict> {
    static CONFIRMED: Tried = Tried::new();
    let key = (config, core.map(|core| core.pmu_type));
    if CONFIRMED.contains(&key) {
        return Ok(Verdict::Confirmed);
    }
    let mut evidence = Evidence::default();
    let verdict = run_loops(planned, config, core, |seen, spent| {
        evidence.add(seen).or_else(|| {
            let last_word = evidence.verdict(FEWEST_INTERRUPTED);
            (Budget::LONG.is_exceeded_by(spent)).then(|| last_word.unwrap_or(Verdict::Inconclusive))
        })
    })?;
    if verdict == Some(Verdict::Confirmed) {
        CONFIRMED.intern(key);
    }
    Ok(verdict.unwrap_or(Verdict::Inconclusive))
}

/// Whether the event stays at 0 although loops keep counting more than their length.
///
/// An event that works ends the trial at the first interrupt. Once a loop has counted extra
/// instructions, the trial may go on past `budget`.
pub(super) fn is_dead(
    planned: PlannedEvent,
    config: u64,
    core: Option<&CoreType>,
    budget: Budget,
) -> bool {
    static DEAD: Tried = Tried::new();
    static TRIED: Tried = Tried::new();
    let key = (config, core.map(|core| core.pmu_type));
    if DEAD.contains(&key) || TRIED.contains(&key) && budget == Budget::SHORT {
        return DEAD.contains(&key);
    }
    let _confined = core.and_then(|core| Confinement::to(&core.cpus));
    let mut excesses = BTreeMap::<u64, u32>::new();
    let outcome = run_loops(planned, config, core, |seen, spent| {
        *excesses.entry(seen.excess).or_default() += 1;
        // The loops that counted more beyond their length than the quietest did.
        let disturbed: u32 = excesses.values().skip(1).sum();
        let allowed = if disturbed == 0 { budget } else { Budget::LONG };
        if seen.candidate > 0 {
            Some(false)
        } else if disturbed >= FEWEST_INTERRUPTED && Budget::SHORT.is_exceeded_by(spent) {
            Some(true)
        } else {
            allowed.is_exceeded_by(spent).then_some(false)
        }
    });
    // If the events do not open, the handle's own attempt will say why.
    let Ok(Some(is_dead)) = outcome else {
        return false;
    };
    if is_dead { &DEAD } else { &TRIED }.intern(key);
    is_dead
}

/// Counts instructions and the event over loops until `judge` decides. `None` if the thread is on
/// another type of core.
fn run_loops<V>(
    planned: PlannedEvent,
    config: u64,
    core: Option<&CoreType>,
    mut judge: impl FnMut(LoopCounts, Budget) -> Option<V>,
) -> Result<Option<V>> {
    let instructions = PlannedEvent {
        subtracted: None,
        ..planned.on(core)
    };
    probe::check_on_one_pmu(&[instructions], core)?;
    let candidate = PlannedEvent {
        counted: Encoding::raw(config),
        ..instructions
    };
    let group = KernelGroup::open_pinned(&[instructions, candidate])?.enabled()?;

    let (started, mut executed, mut iterations) = (Instant::now(), 0, 256);
    let mut missed_in_a_row = 0;
    // The first loop pages the code in, and each fault counts as an instruction.
    run_loop(&group, iterations).map_err(|failure| group.error(failure))?;
    while missed_in_a_row < MISSED_LOOPS {
        // Uneven lengths keep the loops from falling in step with the timer.
        let length = iterations + executed % 127;
        let loop_started = Instant::now();
        let observation = run_loop(&group, length).map_err(|failure| group.error(failure))?;
        if loop_started.elapsed() < LOOP_TIME && iterations < 1 << 24 {
            iterations *= 2;
        }
        executed += length * sys::SPIN_INSTRUCTIONS;
        missed_in_a_row = observation.map_or(missed_in_a_row + 1, |_| 0);
        let spent = Budget {
            time: started.elapsed(),
            instructions: executed,
        };
        if let Some(verdict) = observation.and_then(|seen| judge(seen, spent)) {
            return Ok(Some(verdict));
        }
    }
    Ok(None)
}

#[derive(Clone, Copy)]
struct LoopCounts {
    /// Instructions counted beyond the loop's own.
    excess: u64,
    candidate: u64,
}

/// `None` if the group missed part of the loop. Never inlined, so that its own length is constant.
#[inline(never)]
fn run_loop(group: &KernelGroup, iterations: u64) -> Result<Option<LoopCounts>, ReadFailure> {
    let (mut start, mut end) = ([0; HEADER_WORDS + 2], [0; HEADER_WORDS + 2]);
    let start = group.read(&mut start)?;
    sys::spin(iterations);
    let end = group.read(&mut end)?;
    let [instructions, candidate] = [0, 1].map(|at| end.values[at].wrapping_sub(start.values[at]));
    let excess = instructions.wrapping_sub(iterations * sys::SPIN_INSTRUCTIONS);
    Ok((start.times.missed() == end.times.missed()).then_some(LoopCounts { excess, candidate }))
}

/// The latest run of loops that all had the same excess after subtracting the candidate.
#[derive(Default)]
struct Evidence {
    first: Option<LoopCounts>,
    interrupted: u32,
    /// Whether the excess varied before subtracting. If it did not, the run proves nothing.
    varied: bool,
    restarted: bool,
}

impl Evidence {
    fn add(&mut self, seen: LoopCounts) -> Option<Verdict> {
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
            evidence.add(LoopCounts {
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
                .add(LoopCounts {
                    excess: 40,
                    candidate: 12,
                })
                .is_none()
        }));
        assert_eq!(evidence.verdict(FEWEST_INTERRUPTED), None);
    }
}
