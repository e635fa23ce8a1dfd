//! Loops of known length, counted on each path for as long as time allows.

use std::time::{Duration, Instant};

use pmcount::__program::diagnosis::{LOOP_IS_KNOWN, known_loop};
use pmcount::{Count, Counter, Event, ReadPath, Reader};
use serde::Serialize;

const LENGTHS: [u64; 7] = [
    100,
    1_000,
    10_000,
    100_000,
    1_000_000,
    10_000_000,
    100_000_000,
];
/// A median needs this many, so they are run however late it is.
const FEWEST_RUNS: u32 = 3;
const MOST_RUNS: usize = 25;
/// Long enough for the clock's own cost not to show.
const TIMED_BATCH: Duration = Duration::from_micros(50);
const MOST_TIME_ON_A_PATH: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum BracketPath {
    /// A reader that reads the register.
    Rdpmc,
    /// A reader that has fallen back to `read(2)`.
    ReaderSyscall,
    /// A `Counter` that stays enabled.
    Read,
    /// A `Counter` that is switched on and off around the region.
    Ioctl,
}

/// The known loops on one path.
#[derive(Serialize)]
pub struct PathTrial {
    pub path: BracketPath,
    pub subtracts_irqs: bool,
    pub bracket_instructions: u64,
    pub bracket_nanoseconds: u64,
    /// The shortest region, in instructions, that is this good with the bracket left in.
    pub good_to_5_percent: Option<u64>,
    pub good_to_1_percent: Option<u64>,
    pub loops: Vec<Loop>,
}

/// What was counted beyond a loop's known length.
#[derive(Serialize)]
pub struct Loop {
    pub instructions: u64,
    runs: usize,
    median_error: i64,
    pub worst_error: i64,
}

#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
enum LoopCounter {
    Reader(Reader),
    Counter(Counter),
}

impl LoopCounter {
    /// The count with the bracket left in.
    #[inline]
    fn count(&mut self, region: impl FnOnce()) -> Option<u64> {
        let count: Count = match self {
            Self::Reader(reader) => reader.measure(region).1,
            Self::Counter(counter) => counter.measure(region).1,
        };
        count.value().and(count.raw())
    }

    /// One compiled copy serves every length, so that only the loop differs.
    #[inline(never)]
    fn count_loop(&mut self, instructions: u64) -> Option<u64> {
        self.count(|| known_loop(instructions))
    }

    fn bracket_time(&mut self, until: Instant) -> Option<u64> {
        let mut batch = 1;
        let times = sorted_runs(until, || {
            let started = Instant::now();
            (0..batch).for_each(|_| _ = self.count(|| ()));
            let elapsed = started.elapsed();
            let each = elapsed / batch;
            if elapsed < TIMED_BATCH {
                batch *= 2;
            }
            u64::try_from(each.as_nanos()).ok()
        });
        times.first().copied()
    }
}

/// `None` if the path gives no value.
pub fn try_reader(reader: Reader, deadline: Instant) -> Option<PathTrial> {
    let path = match reader.path() {
        ReadPath::Rdpmc => BracketPath::Rdpmc,
        _ => BracketPath::ReaderSyscall,
    };
    let subtracts_irqs = reader.event() == Event::INSTRUCTIONS_MINUS_IRQS;
    try_path(path, subtracts_irqs, LoopCounter::Reader(reader), deadline)
}

pub fn try_counter(path: BracketPath, deadline: Instant) -> Option<PathTrial> {
    let mut counter = Counter::builder(Event::INSTRUCTIONS).open().ok()?;
    if path == BracketPath::Read {
        counter.enable().ok()?;
    }
    try_path(path, false, LoopCounter::Counter(counter), deadline)
}

fn try_path(
    path: BracketPath,
    subtracts_irqs: bool,
    mut handle: LoopCounter,
    deadline: Instant,
) -> Option<PathTrial> {
    let time = MOST_TIME_ON_A_PATH.min(deadline.saturating_duration_since(Instant::now()));
    let end = Instant::now() + time;
    let soon = || end.min(Instant::now() + time / 16);
    let bracket_instructions = *sorted_runs(soon(), || handle.count(|| ())).first()?;
    let bracket_nanoseconds = handle.bracket_time(soon())?;
    let baseline = *sorted_runs(soon(), || handle.count_loop(0)).first()?;

    let mut loops = Vec::new();
    for instructions in LENGTHS.into_iter().filter(|_| LOOP_IS_KNOWN) {
        let mut quickest = Duration::MAX;
        let counts = sorted_runs(soon(), || {
            let started = Instant::now();
            let count = handle.count_loop(instructions);
            quickest = quickest.min(started.elapsed());
            count
        });
        loops.extend(Loop::new(instructions, baseline, &counts));
        // The next loop is ten times as long, but its bracket is not.
        let growth = (10 * instructions + baseline) as f64 / (instructions + baseline) as f64;
        // The second loop always runs, because one stray instruction is already 1% of the first.
        if instructions > LENGTHS[0]
            && Instant::now() + quickest.mul_f64(growth) * FEWEST_RUNS > end
        {
            break;
        }
    }
    drop(handle);
    Some(PathTrial {
        path,
        subtracts_irqs,
        bracket_instructions,
        bracket_nanoseconds,
        good_to_5_percent: smallest_region(bracket_instructions, &loops, 5),
        good_to_1_percent: smallest_region(bracket_instructions, &loops, 1),
        loops,
    })
}

fn sorted_runs(until: Instant, mut run: impl FnMut() -> Option<u64>) -> Vec<u64> {
    let runs =
        (0..MOST_RUNS).take_while(|done| *done < FEWEST_RUNS as usize || Instant::now() < until);
    let mut values = Vec::with_capacity(MOST_RUNS);
    values.extend(runs.filter_map(|_| run()));
    values.sort_unstable();
    values
}

impl Loop {
    fn new(instructions: u64, baseline: u64, sorted_counts: &[u64]) -> Option<Self> {
        let error = |count: &u64| {
            count
                .wrapping_sub(baseline)
                .wrapping_sub(instructions)
                .cast_signed()
        };
        Some(Self {
            instructions,
            runs: sorted_counts.len(),
            median_error: error(sorted_counts.get(sorted_counts.len() / 2)?),
            worst_error: sorted_counts
                .iter()
                .map(error)
                .max_by_key(|error| error.unsigned_abs())?,
        })
    }
}

/// The shortest region for which the bracket's cost and the median error come to at most `percent`.
/// Between two measured lengths, the relative error of the longer loop is assumed. Past the last
/// length, its relative error is assumed.
fn smallest_region(bracket: u64, loops: &[Loop], percent: u64) -> Option<u64> {
    let mut smallest = None;
    for (at, known) in loops.iter().enumerate().rev() {
        let shorter = at.checked_sub(1).map_or(0, |at| loops[at].instructions);
        let (length, error) = (
            u128::from(known.instructions),
            u128::from(known.median_error.unsigned_abs()),
        );
        let room = (length * u128::from(percent)).saturating_sub(error * 100);
        let needed = (room > 0).then(|| (u128::from(bracket) * 100 * length).div_ceil(room));
        let Some(needed) = needed.and_then(|needed| u64::try_from(needed).ok()) else {
            break;
        };
        if smallest.is_some() && needed > known.instructions {
            break;
        }
        smallest = Some(needed.max(shorter));
        if needed > shorter {
            break;
        }
    }
    smallest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn smallest(bracket: u64, errors: &[i64]) -> [Option<u64>; 2] {
        let known = |(instructions, &error)| Loop {
            instructions,
            runs: 3,
            median_error: error,
            worst_error: error,
        };
        let loops = Vec::from_iter(LENGTHS.into_iter().zip(errors).map(known));
        [5, 1].map(|percent| smallest_region(bracket, &loops, percent))
    }

    #[test]
    fn the_smallest_region_allows_for_the_bracket_and_the_error() {
        assert_eq!(smallest(40, &[0, 0, 0, 0]), [Some(800), Some(4_000)]);
        assert_eq!(smallest(40, &[0]), [Some(800), Some(4_000)]);
        assert_eq!(smallest(40, &[1, 10, 100]), [Some(1_000), None]);
        assert_eq!(smallest(40, &[-10, -100, -1_000]), [None, None]);
        assert_eq!(smallest(1, &[50, 50, 50, 50]), [Some(1_000), Some(1_000)]);
        assert_eq!(smallest(40, &[]), [None, None]);
    }
}
