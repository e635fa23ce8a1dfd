//! Whether instructions can be counted with no PMU, and at what cost.

use std::time::{Duration, Instant};

use pmcount::__program::diagnosis::known_loop;
use pmcount::__program::reason;
use pmcount::{Counter, Event, Unit};

use super::finding::Finding;
use crate::shared::output::quantity;

const TRANSLATED_LENGTH: u64 = 1_000_000;
const STEPPED_LENGTH: u64 = 500;
const RUNS: usize = 3;

/// The finding, and whether translation works.
pub fn translation() -> (Finding, bool) {
    let event = Event::INSTRUCTIONS_TRANSLATED;
    match count_known_loop(event, TRANSLATED_LENGTH) {
        Ok(_) => (Finding::fine(format!("{event} is exact")), true),
        Err(finding) => (*finding, false),
    }
}

/// The finding and, if stepping works, the nanoseconds that an instruction takes.
pub fn stepping() -> (Finding, Option<u64>) {
    let event = Event::INSTRUCTIONS_STEPPED;
    match count_known_loop(event, STEPPED_LENGTH) {
        Ok(TimedLoop { elapsed, counted }) => {
            let cost = elapsed.as_nanos() as u64 / counted;
            let time = quantity(cost, Unit::Nanoseconds);
            let detail = format!("{event} is exact, at {time} an instruction");
            (Finding::fine(detail), Some(cost))
        }
        Err(finding) => (*finding, None),
    }
}

struct TimedLoop {
    elapsed: Duration,
    /// The count, with the bracket's own instructions in it.
    counted: u64,
}

/// The quickest of several runs, if each was counted exactly.
fn count_known_loop(event: Event, length: u64) -> Result<TimedLoop, Box<Finding>> {
    let reader = Counter::builder(event)
        .reader()
        .map_err(|error| Finding::not_applicable(reason(&error)).because(&error))?;
    let measure = |instructions| {
        let started = Instant::now();
        let count = reader.measure(|| known_loop(instructions)).1;
        (count, started.elapsed())
    };
    let baseline = measure(0).0;
    let expected = baseline.value().map(|baseline| baseline + length);
    let run = || {
        let (count, elapsed) = measure(length);
        match count.raw().filter(|_| count.value() == expected) {
            Some(counted) => Ok(TimedLoop { elapsed, counted }),
            None => Err(Box::new(Finding::unknown(format!(
                "{length} more instructions took the count from {baseline} to {count}"
            )))),
        }
    };
    (1..RUNS).try_fold(run()?, |quickest, _| {
        Ok(std::cmp::min_by_key(quickest, run()?, |run| run.elapsed))
    })
}
