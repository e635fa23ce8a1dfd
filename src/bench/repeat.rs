//! Running a closure many times.

use super::error::{self, BenchError};
use super::event_summary::EventSummary;
use super::mean::{self, ENOUGH_ITERATIONS};
use super::metric::{self, Metric};
use super::samples::Series;
use super::session::RepeatSession;
use super::summary::{Summary, checked_operations};
use crate::counter::{Builder, Count, Counter};
use crate::error::Result;
use crate::event::IntoEvents;
use crate::text::Grouped;

const DEFAULT_WARM_UP: usize = 3;
const DEFAULT_RUNS: usize = 30;
/// The fewest runs of exact events, unless their number is given.
const FEWEST_EXACT_RUNS: usize = 4;

/// Runs a closure many times, and gives a [`Summary`] of its counts.
///
/// ```
/// use pmcount::bench::Repeat;
///
/// let summary = Repeat::new("task-clock,page-faults")
///     .name("sort")
///     .runs(20)
///     .operations(10_000)
///     .run_with_setup(|| (0..10_000).rev().collect::<Vec<u32>>(), |numbers| numbers.sort())?;
/// println!("{summary}");
/// assert_eq!((summary.name(), summary.runs()), ("sort", 20));
/// # Ok::<(), pmcount::Error>(())
/// ```
///
/// Bad names and options surface when it is run, before the closure is called.
///
/// Reaching the input and the captures, and storing the result, add a few instructions to the region. A
/// note warns if the cost of measuring is over 1% of the least run.
///
/// # Work on other threads
///
/// Work that cannot be counted is noticed by its CPU time, when that is over 1% of the counted thread's.
/// The suspect is then watched while the closure rests, so a thread that sleeps or only ticks is no
/// reason to refuse. Under `cargo test`, where other tests run meanwhile, only work that the closure
/// waits for is held against it. The kernel's events move to all threads when the first runs show such
/// work, and their figures then include the cost of reading them. Criterion benchmarks work in the same
/// way.
#[doc(alias("perf-stat", "benchmark"))]
#[derive(Clone, Debug)]
#[must_use = "nothing is counted until `run`"]
pub struct Repeat {
    builder: Builder,
    name: String,
    warm_up: usize,
    runs: Option<usize>,
    operations: Option<u64>,
    metrics: Vec<Metric>,
}

impl Repeat {
    /// The most runs, and the most warm-up runs. Runs times events may not pass 16,000,000.
    pub const MAX_RUNS: usize = error::MAX_RUNS;

    /// Counts these events on the thread that calls `run`, and on the threads that the closure or its
    /// set-up starts. If work elsewhere cannot be counted, the summary [says so](Summary::uncounted).
    ///
    /// [`instructions-translated:u`](crate::Event::INSTRUCTIONS_TRANSLATED) is exact, needs no PMU,
    /// and gives the count of each [function](EventSummary::functions).
    pub fn new(events: impl IntoEvents) -> Self {
        Self::with_builder(Counter::builder(events))
    }

    /// Counts with a builder's events and options. That of [`Counter::first_of`] chooses at each `run`,
    /// and the summary's notes say why not the other events.
    ///
    /// A reader is used where one can be. Another target, inheritance, multiplexing or more than 16
    /// events need a [`Group`](crate::Group), whose own cost stays in the counts. Translated events
    /// inherit with a reader.
    ///
    /// ```
    /// # use pmcount::bench::Repeat;
    /// let builder = pmcount::Counter::first_of("instructions:u,task-clock");
    /// let summary = Repeat::with_builder(builder).run(|| "pmcount".repeat(100))?;
    /// assert_eq!(summary.events().len(), 1);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn with_builder(builder: Builder) -> Self {
        Self {
            builder,
            name: "region".to_owned(),
            warm_up: DEFAULT_WARM_UP,
            runs: None,
            operations: None,
            metrics: Vec::new(),
        }
    }

    /// Names the result. The default is `region`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets how many runs come first and are left out. The default is 3.
    #[doc(alias("warmup"))]
    pub fn warm_up(mut self, runs: usize) -> Self {
        self.warm_up = runs;
        self
    }

    /// Sets how many runs are counted. The default is 30. For exact events it is 1,024, so that the
    /// [mean](EventSummary::mean) shows a rare cost, or as few as 4 if the runs count much.
    #[doc(alias("repeat", "iterations"))]
    pub fn runs(mut self, runs: usize) -> Self {
        self.runs = Some(runs);
        self
    }

    /// Says how many operations one run does, so that figures are also given per operation.
    pub fn operations(mut self, operations: u64) -> Self {
        self.operations = Some(operations);
        self
    }

    /// Adds a ratio. Instructions per cycle and the miss rates come unasked with their events.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.metrics.push(metric);
        self
    }

    /// Runs `region` repeatedly. Its result is kept from the optimizer, and dropped uncounted.
    ///
    /// ```
    /// # use pmcount::bench::Repeat;
    /// let mut calls = 0;
    /// let summary = Repeat::new("page-faults").warm_up(2).runs(5).run(|| calls += 1)?;
    /// assert_eq!((calls, summary.runs()), (7, 5));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// If an option is out of range, a metric's event is not counted, or the events cannot be opened.
    /// A run with no value is not an error: the summary reports it.
    pub fn run<T>(&self, mut region: impl FnMut() -> T) -> Result<Summary> {
        self.run_with_setup(|| (), move |()| region())
    }

    /// As [`run`](Self::run), with a fresh input for each run. Making the input and dropping it are
    /// not counted. A region that needs to own its input can use [`std::mem::take`].
    ///
    /// ```
    /// # use pmcount::bench::Repeat;
    /// // The setup touches the pages, so the region has none left to fault in.
    /// let summary = Repeat::new("page-faults")
    ///     .runs(5)
    ///     .run_with_setup(|| vec![1_u8; 1 << 20], |bytes| bytes.fill(2))?;
    /// assert_eq!(summary.events()[0].min().unwrap().as_u64(), Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`run`](Self::run).
    #[doc(alias("iter_batched"))]
    pub fn run_with_setup<I, T>(
        &self,
        mut setup: impl FnMut() -> I,
        mut region: impl FnMut(&mut I) -> T,
    ) -> Result<Summary> {
        let operations = self.operations.map(checked_operations).transpose()?;
        if self.warm_up > Self::MAX_RUNS {
            return BenchError::WarmUp(self.warm_up).fail();
        }
        let mut session = RepeatSession::open(&self.builder)?;
        let events = session.handle.events();
        let ratios = metric::ratios(&events, &self.metrics)?;
        let are_exact = Vec::from_iter(session.handle.columns().iter().map(|it| it.correctable));
        let is_exact = !are_exact.is_empty() && !are_exact.contains(&false);
        let most_runs = self.runs.unwrap_or(match is_exact {
            true => ENOUGH_ITERATIONS as usize,
            false => DEFAULT_RUNS,
        });
        let mut series = Series::for_each(&events, most_runs)?;

        for _ in 0..self.warm_up {
            session.run(&mut setup, &mut region, None);
        }
        session.end_warm_up(&self.builder);
        for runs in 1..=most_runs {
            let record: &mut dyn FnMut(usize, Count) = &mut |at, count| series[at].push(count);
            session.run(&mut setup, &mut region, Some(record));
            // With few places to stop at, a small change in the count seldom changes the runs.
            let may_stop = is_exact
                && self.runs.is_none()
                && runs >= FEWEST_EXACT_RUNS
                && runs.is_power_of_two();
            if may_stop && session.has_enough(&series[0]) {
                break;
            }
        }

        session.enclosure = None;
        let mut summary = Summary::of_series(self.name.clone(), &series, ratios);
        summary.operations = operations;
        let uncounted = session.bystanders.and_then(|mut it| it.uncounted());
        summary.uncounted = uncounted.map(|it| it.to_string());
        if let Some(recorded) = session.recorded {
            summary = recorded.add_to(summary);
        }
        let varies = session.has_other_threads
            || summary.events[0]
                .functions()
                .is_some_and(mean::reads_the_world);
        for at in (0..are_exact.len()).filter(|at| are_exact[*at]) {
            summary = summary.with_mean(at, series[at].mean(varies));
        }
        let sizes = summary.events.iter().zip(session.brackets);
        let too_small = sizes.filter_map(|(event, bracket)| size_note(event, bracket?));
        let caveats = session.handle.caveats().iter().map(ToString::to_string);
        let absences = session.handle.absent().iter().map(ToString::to_string);
        let notes: Vec<String> = too_small.chain(caveats).chain(absences).collect();
        Ok(notes.into_iter().fold(summary, Summary::with_note))
    }
}

/// Warns if the bracket that is left in the figures is a notable share of the minimum.
fn size_note(event: &EventSummary, bracket: u64) -> Option<String> {
    let min = event.min()?.as_u64()?;
    let is_above = |percent: &u128| u128::from(bracket) * 100 > u128::from(min) * percent;
    let percent = [5, 1].into_iter().find(is_above)?;
    let verdict = if percent == 5 { "too small" } else { "small" };
    Some(format!(
        "the region is {verdict} for {}: the bracket adds about {} to each run, which is over \
         {percent}% of the minimum; do more work in a run",
        event.name,
        Grouped(bracket),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Event;

    #[test]
    fn the_size_note_starts_just_above_each_threshold() {
        let summary = Summary::from_iterations("", Event::CYCLES, &[10_000.0]);
        let note = |bracket| size_note(&summary.events[0], bracket);
        assert_eq!([note(0), note(100)], [None, None]);
        for (bracket, words) in [(101, "over 1%"), (500, "over 1%"), (501, "over 5%")] {
            assert!(note(bracket).unwrap().contains(words));
        }
    }
}
