//! Gathering the runs of a command, one at a time, for the program.

use std::rc::Rc;
use std::time::Duration;

use super::event_summary::EventSummary;
use super::machine::Machine;
use super::metric::{self, Metric, Ratio};
use super::samples::{Sample, Series};
use super::summary::Summary;
use crate::command::Translated;
use crate::counter::{Builder, Counts};
use crate::error::Result;
use crate::event::Event;
use crate::host::steady::launch::{Setting, record_of};

/// The counts of the runs so far.
pub struct Collector {
    series: Vec<Series>,
    ratios: Vec<Ratio>,
    /// For each translated event, the run in which it counted least.
    least_runs: Vec<Option<Rc<Translated>>>,
}

impl Collector {
    /// Makes room for `runs` runs of the builder's events.
    ///
    /// # Errors
    /// If a name is bad, or there are more runs than a summary takes.
    pub fn new(builder: &Builder, runs: usize) -> Result<Self> {
        let events = builder.events()?;
        let clocks = [Event::TASK_CLOCK, Event::WALL_TIME];
        let cpus_used = (clocks.iter().all(|clock| events.contains(clock)))
            .then(|| Metric::ratio("cpus-used", clocks[0], clocks[1]));
        Ok(Self {
            least_runs: vec![None; events.len()],
            series: Series::for_each(&events, runs)?,
            ratios: metric::ratios(&events, cpus_used.as_slice())?,
        })
    }

    /// The events, in the order asked for.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.series.iter().map(|series| series.event)
    }

    /// How many runs were added.
    pub fn runs(&self) -> usize {
        self.series.first().map_or(0, |first| first.samples.len())
    }

    /// Adds a run of a group that the builder opened. The group's own `wall-time` includes the
    /// preparations for the command, so `elapsed` takes its place.
    pub fn push(&mut self, counts: &Counts, elapsed: Duration) {
        for (series, (_, count)) in self.series.iter_mut().zip(counts.iter()) {
            match series.event == Event::WALL_TIME {
                true => series
                    .samples
                    .push(Sample::Value(elapsed.as_nanos() as u64)),
                false => series.push(count),
            }
        }
    }

    /// Adds a run of a translated command.
    pub fn push_translated(&mut self, run: Translated) {
        let run = Rc::new(run);
        for (series, least) in self.series.iter_mut().zip(&mut self.least_runs) {
            let Some(quantity) = series.event.quantity() else {
                continue;
            };
            series.samples.push(Sample::Value(run.total(quantity)));
            if least
                .as_ref()
                .is_none_or(|least| run.total(quantity) < least.total(quantity))
            {
                *least = Some(Rc::clone(&run));
            }
        }
    }

    /// The statistics and the metrics, how the runs ended and how they were steadied.
    pub fn summarize(
        &self,
        name: &str,
        failed_runs: u64,
        unfinished: Option<String>,
        settings: &[Setting],
    ) -> Summary {
        let mut summary = Summary {
            failed_runs,
            unfinished,
            machine: Some(Machine::here(self.events(), record_of(settings))),
            ..Summary::of_series(name.to_owned(), &self.series, self.ratios.clone())
        };
        for (at, (event, least)) in self.events().zip(&self.least_runs).enumerate() {
            let least = least.as_ref().zip(event.quantity());
            if let Some(functions) = least.and_then(|(run, quantity)| run.functions(quantity)) {
                summary = summary.with_functions(at, functions, false);
            }
        }
        summary
    }
}

/// The unit as it was saved, even if this release does not know it.
pub fn unit_name(event: &EventSummary) -> &str {
    &event.unit
}

/// A sentence for each event or metric whose figures are missing or estimated.
pub fn shortfalls(summary: &Summary) -> impl Iterator<Item = String> {
    summary.shortfalls()
}

/// Why the figures may be those of less work than was meant.
pub fn failure(summary: &Summary) -> Option<String> {
    summary.failure()
}
