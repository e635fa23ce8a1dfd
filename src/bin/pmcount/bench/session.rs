//! Building, listing and counting the benchmarks of what is on the stage.

use std::collections::BTreeSet;
use std::thread;
use std::time::Duration;

use cargo_metadata::Metadata;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use pmcount::bench::Summary;

use super::build::{self, Suite};
use super::counting::Benchmark;
use super::harness::{Harness, Listed};
use super::problem::{Problem, ProblemKind};
use super::selection::Id;
use super::stage::Stage;
use super::worker::Worker;
use crate::shared::output;

const REDRAW: Duration = Duration::from_millis(200);

/// How benchmarks are counted.
pub struct Settings {
    /// Canonical names.
    pub events: Vec<String>,
    pub jobs: usize,
    pub timeout: Duration,
}

pub struct BenchResult {
    pub id: Id,
    pub result: Result<Summary, Problem>,
}

/// It can count until something else is put on the stage.
pub struct Session<'a> {
    settings: &'a Settings,
    /// What is counted, for the progress bar.
    title: &'a str,
    suites: Vec<Suite>,
    own_crates: BTreeSet<String>,
    pub ids: Vec<Id>,
    /// One for each of the ids.
    entries: Vec<Result<Entry, Problem>>,
}

/// Each with the position of its suite.
type IdleWorkers = Mutex<Vec<(usize, Worker)>>;

struct Entry {
    suite: usize,
    harness: Harness,
    listed: Listed,
}

impl<'a> Session<'a> {
    pub fn build(
        stage: &Stage<'_>,
        metadata: &Metadata,
        settings: &'a Settings,
        title: &'a str,
    ) -> anyhow::Result<Self> {
        let progress = progress(
            "{spinner} Building {prefix}, {elapsed} so far: {wide_msg}",
            title,
        );
        let suites = build::suites(stage, metadata, &progress)?;
        progress.set_message("listing the benchmarks");
        let listings = side_by_side(&suites, settings.jobs, |suite| {
            let harness = Harness::of(&suite.start.program.path)?;
            let worker = Worker::start(suite, harness)?;
            Ok((harness, worker.list(suite, harness, settings.timeout)?))
        });
        let (mut ids, mut entries) = (Vec::new(), Vec::new());
        for (at, (suite, listing)) in suites.iter().zip(listings).enumerate() {
            let id = |name| Id {
                package: suite.package.clone(),
                target: suite.target.clone(),
                name,
            };
            let problem = listing.map_or_else(Some, |(harness, listing)| {
                for listed in listing.benchmarks {
                    ids.push(id(Some(listed.name.clone())));
                    entries.push(Ok(Entry {
                        suite: at,
                        harness,
                        listed,
                    }));
                }
                listing.problem
            });
            ids.extend(problem.is_some().then(|| id(None)));
            entries.extend(problem.map(Err));
        }
        Ok(Self {
            settings,
            title,
            suites,
            own_crates: build::own_crates(metadata),
            ids,
            entries,
        })
    }

    /// Counts the benchmarks at these positions among the [`ids`](Self::ids).
    pub fn count(&self, chosen: &[usize]) -> Vec<BenchResult> {
        let template = "Counting {prefix} {bar:30} {pos}/{len}, about {eta} left: {wide_msg}";
        let progress = progress(template, self.title);
        progress.set_length(chosen.len() as u64);
        let idle = IdleWorkers::default();
        let count = |&at: &usize| {
            progress.set_message(output::inert(&self.ids[at].name()));
            BenchResult {
                id: self.ids[at].clone(),
                result: self.count_one(at, &idle),
            }
        };
        let jobs = self.settings.jobs.min(chosen.len());
        let mut outcomes = side_by_side(chosen, jobs, |at| (count(at), progress.inc(1)).0);
        // `cargo bench` runs one at a time, so two benchmarks may well use one port or one file.
        for (at, outcome) in chosen.iter().zip(&mut outcomes) {
            if jobs > 1
                && outcome
                    .result
                    .as_ref()
                    .is_err_and(|it| it.kind == ProblemKind::Failed)
            {
                *outcome = count(at);
            }
        }
        outcomes
    }

    fn count_one(&self, at: usize, idle: &IdleWorkers) -> Result<Summary, Problem> {
        let entry = self.entries[at].as_ref().map_err(Problem::clone)?;
        let suite = &self.suites[entry.suite];
        let benchmark = Benchmark {
            id: self.ids[at].clone(),
            program: suite.start.program.clone(),
            harness: entry.harness,
            listed: entry.listed.clone(),
            events: self.settings.events.clone(),
            own_crates: self.own_crates.clone(),
        };
        // Suites are counted in turn, so another's worker has nothing left to do.
        let latest = idle.lock().pop();
        let worker = match latest.filter(|it| it.0 == entry.suite) {
            Some((_, worker)) => worker,
            None => Worker::start(suite, entry.harness)?,
        };
        let (summary, worker) = worker.count(benchmark, self.settings.timeout)?;
        idle.lock().extend(worker.map(|it| (entry.suite, it)));
        Ok(summary)
    }
}

/// It is drawn only on a terminal, and vanishes when it is dropped.
fn progress(template: &str, title: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is a constant");
    let bar = ProgressBar::new(0)
        .with_style(style)
        .with_prefix(output::inert(title));
    bar.enable_steady_tick(REDRAW);
    bar.with_finish(ProgressFinish::AndClear)
}

/// The results are in the order of the items.
fn side_by_side<T: Sync, R: Send>(
    items: &[T],
    jobs: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let mut results = Vec::from_iter(items.iter().map(|_| None));
    let queue = Mutex::new(items.iter().zip(&mut results));
    let next = || queue.lock().next();
    thread::scope(|scope| {
        for _ in 0..jobs.min(items.len()) {
            scope.spawn(|| {
                while let Some((item, result)) = next() {
                    *result = Some(work(item));
                }
            });
        }
    });
    results.into_iter().flatten().collect()
}
