//! Whether instructions can be counted with no PMU, and at what cost.

use std::time::Instant;

use pmcount::__program::diagnosis::known_loop;
use pmcount::__program::reason;
use pmcount::{Counter, Event};

use super::finding::Finding;

const RUNS: usize = 3;

/// Counts a loop of `length` instructions several times. If each count is exact, it also returns the
/// nanoseconds that an instruction took in the quickest.
pub fn try_engine(event: Event, length: u64) -> (Finding, Option<u64>) {
    let reader = match Counter::builder(event).reader() {
        Ok(reader) => reader,
        Err(error) => {
            return (
                Finding::not_applicable(reason(&error)).because(&error),
                None,
            );
        }
    };
    let measure = |instructions| reader.measure(|| known_loop(instructions)).1;
    let (baseline, mut cost) = (measure(0), u64::MAX);
    let expected = baseline.value().map(|baseline| baseline + length);
    for _ in 0..RUNS {
        let (started, count) = (Instant::now(), measure(length));
        // The raw count has the bracket's own instructions in it, as the time has.
        let Some(counted) = count.raw().filter(|_| count.value() == expected) else {
            let detail =
                format!("{length} more instructions took the count from {baseline} to {count}");
            return (Finding::unknown(detail), None);
        };
        cost = cost.min(started.elapsed().as_nanos() as u64 / counted);
    }
    (Finding::fine(format!("{event} is exact")), Some(cost))
}
