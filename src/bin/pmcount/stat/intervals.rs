//! Printing the counts of each interval, while they are being counted.

use std::io::{self, Write};
use std::mem;
use std::time::{Duration, Instant};

use anyhow::Context;
use pmcount::__program::{Collector, EventRuns, metric_cell};
use pmcount::Builder;

use super::progress::beside;
use super::watched::WatchedGroups;
use super::{csv, text};

pub struct IntervalPrinting {
    pub period: Duration,
    /// The separator of fields, if the output is CSV.
    pub separator: Option<String>,
    pub builder: Builder,
}

/// The intervals of one run.
pub struct Laps<'a> {
    intervals: &'a IntervalPrinting,
    start: Instant,
    /// When the last one ended, from the start.
    last: Duration,
    /// Whether the reader of the output has gone, as `head` does.
    pub is_unread: bool,
}

impl<'a> Laps<'a> {
    pub fn start(intervals: &'a IntervalPrinting) -> Self {
        Self {
            intervals,
            start: Instant::now(),
            last: Duration::ZERO,
            is_unread: false,
        }
    }

    /// Intervals end at multiples of the period, so a late one does not delay the rest.
    pub fn until_next(&self) -> Duration {
        let period = self.intervals.period;
        let into_period = Duration::from_nanos((self.last.as_nanos() % period.as_nanos()) as u64);
        (self.last - into_period + period).saturating_sub(self.start.elapsed())
    }

    /// Prints from another thread for as long as `wait` takes.
    pub fn print_during<T>(
        &mut self,
        counters: &mut WatchedGroups,
        wait: impl FnOnce() -> T,
    ) -> (T, anyhow::Result<()>) {
        let (outcome, printed) = beside(wait, |lasts| {
            while lasts(self.until_next()) {
                self.print(counters)?;
            }
            Ok(())
        });
        let printed = printed.context("cannot start a thread to print the intervals");
        (outcome, printed.and_then(|it| it))
    }

    /// Ends an interval now.
    pub fn print(&mut self, counters: &mut WatchedGroups) -> anyhow::Result<()> {
        let counts = counters.lap()?;
        let began = mem::replace(&mut self.last, self.start.elapsed());
        let mut collector = Collector::new(&self.intervals.builder, 1)?;
        collector.push(&counts, self.last - began, None);
        let mut lines = Vec::new();
        self.write(&mut lines, &collector.by_event(), began.is_zero())?;
        match io::stdout().write_all(&lines) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.is_unread = true,
            outcome => outcome.context("cannot write to standard output")?,
        }
        Ok(())
    }

    fn write(&self, out: &mut dyn Write, events: &[EventRuns], is_first: bool) -> io::Result<()> {
        let seconds = self.last.as_secs_f64();
        if let Some(separator) = &self.intervals.separator {
            return csv::write(out, events, 1, separator, Some(&format!("{seconds:.9}")));
        }
        // The widths are fixed, as later figures are not known yet.
        if is_first {
            writeln!(out, "{:>10}  {:>18}  event", "seconds", "count")?;
        }
        for it in events {
            let mark = if it.is_estimate { "~" } else { "" };
            let shown = |&count: &u64| format!("{mark}{}", text::amount(it.event, count));
            let count = it.figures.first().map_or("-".to_owned(), shown);
            write!(
                out,
                "{seconds:>10.3}  {count:>18}  {}",
                text::label(it.event)
            )?;
            if let Some(metric) = it.metric.as_ref().filter(|it| it.value().is_some()) {
                write!(out, "  ({} {})", metric.name(), metric_cell(metric))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
