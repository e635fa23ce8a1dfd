//! The result of repeated runs.

use std::num::NonZeroU64;

use super::error::{BenchError, one_event};
use super::event_summary::{EventSummary, MissingRuns};
use super::figure::{Figure, Statistics};
use super::machine::Machine;
use super::mean::Mean;
use super::metric::{self, MetricSummary, Ratio};
use super::samples::Series;
use crate::counter::{Counts, Missing};
use crate::error::Result;
use crate::event::{Event, IntoEvents};
use crate::functions::Functions;
use crate::host::steady::record::Measures;
use crate::text::{Escaped, Grouped, counted};
use crate::translate::traced_path::MAX_CALL_PATHS;

/// Statistics for each event over several runs, with derived metrics and notes.
///
/// `Display` gives an aligned table. With the feature `serde` it can be saved and loaded, in the
/// format that `docs/formats.md` specifies. Saving a new one records the date and the compiler, and
/// runs `git` in the current directory to record the commit. Those take no part in equality.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub(crate) name: String,
    pub(crate) package: Option<String>,
    pub(crate) target: Option<String>,
    pub(crate) runs: u64,
    pub(crate) operations: Option<NonZeroU64>,
    pub(crate) events: Vec<EventSummary>,
    pub(crate) metrics: Vec<MetricSummary>,
    pub(crate) notes: Vec<String>,
    pub(crate) failed_runs: u64,
    pub(crate) unfinished: Option<String>,
    pub(crate) uncounted: Option<String>,
    pub(crate) machine: Option<Machine>,
    #[cfg(feature = "serde")]
    pub(crate) stamp: super::origin::Stamp,
}

impl Summary {
    /// Summarizes counts that you collected yourself, with the usual metrics.
    ///
    /// ```
    /// use pmcount::{Counter, bench::Summary};
    ///
    /// let mut group = Counter::builder("task-clock,page-faults").inherit(true).group()?;
    /// let mut run = || group.measure(|| std::process::Command::new("true").status()).1;
    /// let summary = Summary::from_runs("true", &[run(), run(), run()])?.with_note("no shell");
    /// assert_eq!(summary.runs(), 3);
    /// assert!(summary.to_string().contains("note: no shell"));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no runs, more than a [`Repeat`](super::Repeat) allows, or their events differ.
    pub fn from_runs(name: impl Into<String>, runs: &[Counts]) -> Result<Self> {
        let first = runs.iter().take(1).flat_map(Counts::iter);
        let events: Vec<Event> = first.map(|(event, _)| event).collect();
        let mut series = Series::for_each(&events, runs.len())?;
        for (at, run) in runs.iter().enumerate() {
            if !run
                .iter()
                .map(|(event, _)| event)
                .eq(events.iter().copied())
            {
                return BenchError::UnevenRuns(at).fail();
            }
            for (series, (_, count)) in series.iter_mut().zip(run.iter()) {
                series.push(count);
            }
        }
        let summary = Self::of_series(name.into(), &series, metric::ratios(&events, &[])?);
        let exact = series
            .iter()
            .enumerate()
            .filter(|(_, it)| it.event.is_exact());
        Ok(exact.fold(summary, |summary, (at, it)| {
            summary.with_mean(at, it.mean(false))
        }))
    }

    pub(crate) fn of_series(name: String, series: &[Series], ratios: Vec<Ratio>) -> Self {
        Self {
            name,
            package: None,
            target: None,
            runs: series.first().map_or(0, |first| first.samples.len() as u64),
            operations: None,
            events: series.iter().map(Series::summarize).collect(),
            metrics: ratios.into_iter().map(|it| it.evaluate(series)).collect(),
            notes: Vec::new(),
            failed_runs: 0,
            unfinished: None,
            uncounted: None,
            machine: Some(Machine::here(
                series.iter().map(|it| it.event),
                Measures::in_force(),
            )),
            #[cfg(feature = "serde")]
            stamp: super::origin::Stamp::now(Some(env!("PMCOUNT_RUSTC").into())),
        }
    }

    /// Summarizes one event from samples that are each an average over some iterations. A sample
    /// that no count can be, such as NaN, is reported as a run with no value.
    pub(crate) fn from_iterations(name: impl Into<String>, event: Event, samples: &[f64]) -> Self {
        let figures: Vec<Figure> = samples.iter().copied().filter_map(Figure::real).collect();
        let runs = (samples.len() - figures.len()) as u64;
        let mut summary = EventSummary::new(event, Statistics::of(figures));
        let reason = Missing::ReadFailed.to_string();
        summary
            .missing
            .extend((runs > 0).then_some(MissingRuns { reason, runs }));
        Self {
            runs: samples.len() as u64,
            events: vec![summary],
            machine: Some(Machine::here([event], Measures::in_force())),
            ..Self::of_series(name.into(), &[], Vec::new())
        }
    }

    /// One run of one event, which has no value.
    pub(crate) fn without_value(name: String, event: Event, reason: Missing) -> Self {
        let samples = vec![super::samples::Sample::None(reason)];
        Self::of_series(name, &[Series { event, samples }], Vec::new())
    }

    /// Gives the event at this position its mean.
    pub(crate) fn with_mean(mut self, at: usize, mean: Option<Mean>) -> Self {
        self.events[at].mean = mean;
        self
    }

    /// Gives the event at this position its functions.
    pub(crate) fn with_functions(
        mut self,
        at: usize,
        functions: Functions,
        wants_calls: bool,
    ) -> Self {
        if wants_calls && functions.call_paths().is_none() {
            self = self.with_note(format!(
                "there is no call tree: there are more than {} call paths, or an outer region \
                 does not trace calls",
                Grouped(MAX_CALL_PATHS)
            ));
        }
        let is_portable = self.machine.as_ref().is_some_and(Machine::is_portable);
        if is_portable && let Some(note) = unportable_note(&functions) {
            self = self.with_note(note);
        }
        self.events[at].functions = Some(functions);
        self
    }

    /// Adds a note, unless it is there already.
    #[must_use]
    pub fn with_note(mut self, note: impl Into<String>) -> Self {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
        self
    }

    /// Says how many operations each run did.
    ///
    /// # Errors
    /// If that is 0.
    pub fn with_operations(mut self, operations: u64) -> Result<Self> {
        self.operations = Some(checked_operations(operations)?);
        Ok(self)
    }

    /// What was measured.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The Cargo package of a benchmark, if Cargo ran it.
    pub fn package(&self) -> Option<&str> {
        self.package.as_deref()
    }

    /// The Cargo target of a benchmark, with `_` for `-`, if Cargo ran it.
    pub fn target(&self) -> Option<&str> {
        self.target.as_deref()
    }

    /// The name, followed by the package and the target if they are known.
    pub fn full_name(&self) -> String {
        let place = Vec::from_iter(self.package().into_iter().chain(self.target()));
        match place[..] {
            [] => self.name.clone(),
            _ => format!("{} ({})", self.name, place.join("/")),
        }
    }

    /// The number of runs, with or without a value. Warm-up runs are not among them.
    pub fn runs(&self) -> u64 {
        self.runs
    }

    /// The number of operations in one run, if it was given.
    pub fn operations(&self) -> Option<u64> {
        self.operations.map(NonZeroU64::get)
    }

    /// A figure of one run, divided by the [`operations`](Self::operations) if they were given.
    ///
    /// ```
    /// # use pmcount::bench::Repeat;
    /// let summary = Repeat::new("wall-time").operations(100).run(|| "pmcount".repeat(100))?;
    /// let min = summary.events()[0].min().unwrap();
    /// assert_eq!(summary.per_operation(min), min.as_f64() / 100.0);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn per_operation(&self, figure: Figure) -> f64 {
        figure.as_f64() / self.operations().unwrap_or(1) as f64
    }

    /// Each event's statistics, in the order asked for.
    pub fn events(&self) -> &[EventSummary] {
        &self.events
    }

    /// The statistics of an [`Event`], or of an event's name. `None` if it was not asked for.
    /// An event of another machine, whose name does not parse here, is only in
    /// [`events`](Self::events).
    ///
    /// ```
    /// # use pmcount::bench::Repeat;
    /// let summary = Repeat::new("faults").run(|| "pmcount".repeat(100))?;
    /// assert_eq!(summary.event(pmcount::Event::PAGE_FAULTS).unwrap().name(), "page-faults:u");
    /// assert!(summary.event("task-clock").is_none());
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn event(&self, event: impl IntoEvents) -> Option<&EventSummary> {
        let name = one_event("a look-up", event).ok()?.to_string();
        self.events.iter().find(|event| event.name == name)
    }

    /// The metrics whose events were asked for, with or without a value.
    pub fn metrics(&self) -> &[MetricSummary] {
        &self.metrics
    }

    /// The value of the metric with this name, if it has one.
    #[doc(alias("IPC", "insn-per-cycle"))]
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.iter().find(|it| it.name == name)?.value()
    }

    /// What may bias the figures, and why optional events are absent.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// In how many of the runs the work itself failed, as `pmcount stat --ignore-failure` allows.
    pub fn failed_runs(&self) -> u64 {
        self.failed_runs
    }

    /// Why the command or the benchmarks that saved this did not run to their end, if they did not.
    pub fn unfinished(&self) -> Option<&str> {
        self.unfinished.as_deref()
    }

    /// Which work the figures leave out, and what would count it, if other threads or processes did
    /// some. Such a result passes no gate and meets no budget.
    pub fn uncounted(&self) -> Option<&str> {
        self.uncounted.as_deref()
    }

    /// Why the figures may be those of less work than was meant.
    pub(crate) fn failure(&self) -> Option<String> {
        let runs = counted(self.runs, "run");
        match (self.unfinished(), self.failed_runs) {
            (Some(reason), _) => Some(format!("it did not finish: {}", Escaped(reason))),
            (None, 0) => self.uncounted().map(|work| Escaped(work).to_string()),
            (None, failed) => Some(format!("{failed} of {runs} failed")),
        }
    }
}

/// Names the largest of the functions whose code `--portable` cannot pin.
fn unportable_note(functions: &Functions) -> Option<String> {
    const MOST_NAMED: usize = 5;
    let mut asking = functions.all().iter().filter(|it| it.asks_the_cpu());
    let named = asking.by_ref().take(MOST_NAMED);
    let mut names: Vec<String> = named.map(|it| format!("`{}`", it.name())).collect();
    let more = asking.count();
    names.extend((more > 0).then(|| format!("and {} more", Grouped(more))));
    (!names.is_empty()).then(|| {
        format!(
            "the count may differ on another CPU, even with --portable, because the program itself \
             chooses this code by CPU: {}",
            names.join(", ")
        )
    })
}

pub(super) fn checked_operations(operations: u64) -> Result<NonZeroU64> {
    NonZeroU64::new(operations).map_or_else(|| BenchError::NoOperations.fail(), Ok)
}
