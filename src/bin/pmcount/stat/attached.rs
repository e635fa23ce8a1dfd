//! Counting running processes or the machine, with no command to set the time.

use std::thread;
use std::time::{Duration, Instant};

use pmcount::__program::{defer_interruptions, interruption};

use super::events::Choice;
use super::intervals::{Intervals, Laps};
use super::tally::Tally;
use super::watched::CoverageCheck;

/// How soon an exit or a signal is noticed.
const POLL: Duration = Duration::from_millis(20);

/// Counts until the processes have exited, or a signal asks for the end.
pub fn count(
    choice: &Choice,
    intervals: Option<&Intervals>,
    tally: &mut Tally,
) -> anyhow::Result<()> {
    defer_interruptions();
    let mut counters = choice.watched.open(&choice.builder)?;
    let check = CoverageCheck::start(&choice.watched, &choice.builder)?;
    let start = Instant::now();
    counters.start()?;
    let mut laps = intervals.map(Intervals::start);
    while interruption().is_none() && !choice.watched.has_ended() {
        match &mut laps {
            Some(laps) if laps.is_unread => break,
            Some(laps) if laps.until_next().is_zero() => laps.print(&mut counters)?,
            _ => thread::sleep(laps.as_ref().map_or(POLL, Laps::until_next).min(POLL)),
        }
    }
    counters.stop()?;
    tally.note_coverage(check.end());
    tally
        .collector
        .push(&counters.read()?, start.elapsed(), None);
    tally.note(counters.caveats());
    tally.is_complete = true;
    laps.map_or(Ok(()), |mut laps| laps.print(&mut counters))
}
