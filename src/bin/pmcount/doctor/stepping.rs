//! Whether instructions can be counted with no PMU, and at what cost.

use std::time::Instant;

use pmcount::__program::diagnosis::known_loop;
use pmcount::{Counter, Event, Unit};

use super::finding::{Finding, reason};
use crate::output::quantity;

const LENGTH: u64 = 500;
const RUNS: usize = 3;

/// The finding and, if stepping works, the nanoseconds that an instruction takes.
pub fn examine() -> (Finding, Option<u64>) {
    let reader = match Counter::builder(Event::INSTRUCTIONS_STEPPED).reader() {
        Ok(reader) => reader,
        Err(error) => {
            return (
                Finding::not_applicable(reason(&error)).because(&error),
                None,
            );
        }
    };
    let run = |instructions| {
        let started = Instant::now();
        let count = reader.measure(|| known_loop(instructions)).1;
        (count, started.elapsed())
    };
    let baseline = run(0).0;
    let mut cost = u64::MAX;
    for _ in 0..RUNS {
        let (count, elapsed) = run(LENGTH);
        let expected = baseline.value().map(|baseline| baseline + LENGTH);
        let Some(steps) = count.raw().filter(|_| count.value() == expected) else {
            let detail =
                format!("{LENGTH} more instructions took the count from {baseline} to {count}");
            return (Finding::unknown(detail), None);
        };
        cost = cost.min(elapsed.as_nanos() as u64 / steps);
    }
    let time = quantity(cost, Unit::Nanoseconds);
    let detail = format!("instructions-stepped:u is exact, at {time} an instruction");
    (Finding::fine(detail), Some(cost))
}
