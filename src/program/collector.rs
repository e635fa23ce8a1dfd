//! Gathering the runs of a command, one at a time, for the program.

use std::env;
use std::time::Duration;

use super::command::Translated;
use super::launch::{Setting, record_of};
use crate::bench::machine::Machine;
use crate::bench::mean::Mean;
use crate::bench::metric::{self, Ratio};
use crate::bench::samples::{Sample, Series};
use crate::bench::{EventSummary, Metric, MetricSummary, Summary};
use crate::counter::{Builder, Count, Missing};
use crate::error::Result;
use crate::event::{Event, Recipe, Resource};
use crate::functions::Functions;
use crate::sys::launch::Usage;
use crate::translate::weights::Quantity;

/// The counts of the runs so far.
pub struct Collector {
    series: Vec<Series>,
    ratios: Vec<Ratio>,
    /// For each event, its functions if it is translated and they are kept.
    functions: Vec<Option<RunFunctions>>,
    /// The CPU that a translated command was shown in place of the machine's.
    fixed_cpu: Option<&'static str>,
    /// For each event, how long it was enabled and how long it ran, in all runs.
    times: Vec<[Duration; 2]>,
}

struct RunFunctions {
    of_all: Functions,
    /// Naming takes time, so a run that counts the same as the one before it gets the same names.
    of_latest: Functions,
    wants_calls: bool,
}

/// One event in all the runs.
pub struct EventRuns {
    /// What was counted.
    pub event: Event,
    /// The values and estimates, of the runs that had one.
    pub figures: Vec<u64>,
    /// Whether any of them is an estimate.
    pub is_estimate: bool,
    /// How long it was to be counted, in all runs.
    pub time_enabled: Duration,
    /// How long it was counted.
    pub time_running: Duration,
    /// The first metric that has it as its numerator.
    pub metric: Option<MetricSummary>,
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
            times: vec![Default::default(); events.len()],
            functions: events.iter().map(|_| None).collect(),
            fixed_cpu: None,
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

    /// Adds a run, with a count for each event. A group's own `wall-time` includes the preparations
    /// for the command, so `elapsed` takes its place.
    pub fn push(&mut self, counts: &[Count], elapsed: Duration, usage: Option<Usage>) {
        for ((series, times), count) in self.series.iter_mut().zip(&mut self.times).zip(counts) {
            times[0] += count.time_enabled().unwrap_or(elapsed);
            times[1] += count.time_running().unwrap_or(elapsed);
            let value = match series.event.recipe() {
                Recipe::WallTime => Some(elapsed.as_nanos() as u64),
                Recipe::Usage(Resource::UserTime) => usage.map(|it| it.user_nanos),
                Recipe::Usage(Resource::SystemTime) => usage.map(|it| it.system_nanos),
                Recipe::Usage(Resource::PeakMemory) => usage.map(|it| it.peak_bytes),
                _ => {
                    series.push(*count);
                    continue;
                }
            };
            (series.samples).push(value.map_or(Sample::None(Missing::Absent), Sample::Value));
        }
    }

    /// Each event's figures, in the order asked for.
    pub fn by_event(&self) -> Vec<EventRuns> {
        let evaluate = |ratio: &Ratio| ratio.clone().evaluate(&self.series);
        let metrics = Vec::from_iter(self.ratios.iter().map(evaluate));
        let runs = |(series, &[time_enabled, time_running]): (&Series, &[Duration; 2])| EventRuns {
            event: series.event,
            figures: series.samples.iter().filter_map(|it| it.figure()).collect(),
            is_estimate: (series.samples.iter()).any(|it| matches!(it, Sample::Estimate(_))),
            time_enabled,
            time_running,
            metric: metrics
                .iter()
                .find(|it| it.is_led_by(series.event))
                .cloned(),
        };
        self.series.iter().zip(&self.times).map(runs).collect()
    }

    /// Adds a run of a translated command.
    pub fn push_translated(&mut self, run: Translated) {
        self.fixed_cpu = run.fixed_cpu();
        for (series, functions) in self.series.iter_mut().zip(&mut self.functions) {
            let Some(quantity) = series.event.quantity() else {
                continue;
            };
            let total = run.total(quantity);
            series.samples.push(Sample::Value(total));
            let (earlier, before) = functions.take().map(|it| (it.of_all, it.of_latest)).unzip();
            let latest = before
                .filter(|it| it.total() == total)
                .or_else(|| run.functions(quantity));
            *functions = latest.map(|of_latest| RunFunctions {
                of_all: earlier.map_or_else(|| of_latest.clone(), |it| it.plus(&of_latest)),
                of_latest,
                wants_calls: run.traces_calls() && quantity == Quantity::Instructions,
            });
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
        let machine = Machine {
            fixed_cpu: self.fixed_cpu.map(str::to_owned),
            // A process that was running already has no settings, and an environment of its own.
            variables: (!settings.is_empty()).then(|| env::vars_os().count()),
            ..Machine::here(self.events(), record_of(settings))
        };
        let mut summary = Summary {
            failed_runs,
            unfinished,
            machine: Some(machine),
            ..Summary::of_series(name.to_owned(), &self.series, self.ratios.clone())
        };
        for (at, (series, functions)) in self.series.iter().zip(&self.functions).enumerate() {
            if series.event.is_exact() {
                // Each run is a process of its own, so what differs between them may be noise.
                summary = summary.with_mean(at, series.mean(true));
            }
            if let Some(functions) = functions {
                let are_alike = summary.events[at].min() == summary.events[at].max();
                let wants_calls = functions.wants_calls;
                let functions = if are_alike {
                    &functions.of_latest
                } else {
                    &functions.of_all
                };
                summary = summary.with_functions(at, functions.clone(), wants_calls);
            }
        }
        summary
    }
}

/// The unit as it was saved, even if this release does not know it.
pub fn unit_name(event: &EventSummary) -> &str {
    &event.unit
}

/// The mean as an exact fraction, with its noise.
pub fn mean_of(event: &EventSummary) -> Option<Mean> {
    event.mean
}

/// A sentence for each event or metric whose figures are missing or estimated.
pub fn shortfalls(summary: &Summary) -> impl Iterator<Item = String> {
    summary.shortfalls()
}

/// Why the figures may be those of less work than was meant.
pub fn failure(summary: &Summary) -> Option<String> {
    summary.failure()
}
