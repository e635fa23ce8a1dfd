//! Adding the benchmarks of one `Criterion` to the results.
//!
//! A measurement is never told a benchmark's name or iterations, so they are read back from the
//! files that criterion wrote while it lived.

use std::path::Path;
use std::thread;

use super::benchmark::Reported;
use super::directory::{FolderSnapshot, Sampled};
use super::failure::FailedBenchmark;
use super::meter::Meter;
use super::results_file::ResultsFile;
use super::run;
use crate::bench::{Summary, mean};
use crate::counter::instrumented::{Attributor, Recording};
use crate::error::Result;
use crate::event::{Event, Quantity};

pub(super) struct Saver {
    file: ResultsFile,
    before: FolderSnapshot,
}

/// What the functions of a recording are named with.
#[derive(Clone, Copy)]
pub(super) struct Naming<'a> {
    pub attributor: Attributor,
    pub empty: &'a Recording,
    pub has_cycles: bool,
}

impl Saver {
    pub fn begin(file: ResultsFile, output: &Path) -> Result<Self> {
        file.update(1, |_| Ok(()))?;
        let before = FolderSnapshot::of(output);
        Ok(Self { file, before })
    }

    /// Adds the benchmarks that have been `reported` since `begin`, and those that `failed`.
    pub fn finish(
        &self,
        meter: &Meter,
        naming: Option<Naming<'_>>,
        reported: Vec<Reported>,
        failed: &[FailedBenchmark],
    ) {
        let mut fresh = self.before.fresh_folders();
        // Only their order tells which folder is whose.
        if fresh.len() != reported.len() {
            fresh.clear();
        }
        let is_whole = fresh.len() == reported.len() && !thread::panicking();
        let (saved, expected) = (fresh.len() + failed.len(), reported.len() + failed.len());
        let place = run::package_and_target();
        let stored = self.file.update(-i64::from(is_whole), |results| {
            let first_new = results.len();
            for (folder, benchmark) in fresh.iter().zip(reported) {
                results.push(summarize(Sampled::load(folder)?, benchmark, meter, naming));
            }
            let unsampled =
                |it: &FailedBenchmark| Summary::without_value(it.name.clone(), it.event, it.reason);
            results.extend(failed.iter().map(unsampled));
            for summary in &mut results[first_new..] {
                (summary.package, summary.target) = place.clone().unzip();
            }
            Ok(())
        });
        let file = self.file.path();
        match stored {
            Err(error) => eprintln!("pmcount: {error}"),
            Ok(()) if saved < expected => eprintln!(
                "pmcount: only {saved} of {expected} results are in {file:?}: criterion kept no \
                 samples of the rest, as with --discard-baseline or another output directory"
            ),
            Ok(()) if saved == 0 => {}
            Ok(()) => eprintln!("pmcount: results added to {file:?}: {saved}"),
        }
    }
}

fn summarize(
    sampled: Sampled,
    benchmark: Reported,
    meter: &Meter,
    naming: Option<Naming<'_>>,
) -> Summary {
    let event = meter.event();
    let per_iteration = |(count, iterations): &(f64, f64)| count / iterations;
    let figures = match &benchmark.doubling {
        Some(doubling) => doubling.means(),
        None => sampled.samples.iter().map(per_iteration).collect(),
    };
    let mut summary = Summary::from_iterations(sampled.name, event, &figures);
    summary.uncounted = benchmark.uncounted.map(|work| work.to_string());
    if let Some(doubling) = &benchmark.doubling {
        let mut varies = benchmark.varies;
        let mut events = vec![(event, doubling.mean(false))];
        if let Some((recordings, naming)) = benchmark.recordings.zip(naming) {
            let counts = recordings
                .iter()
                .map(|it| it.count(naming.empty, Quantity::Cycles));
            let cycles = doubling.with_counts(counts.filter_map(|it| it.value()));
            let mut recordings = recordings.into_iter();
            let first = recordings.next();
            let sum = first.and_then(|first| recordings.try_fold(first, |sum, it| sum.plus(&it)));
            if naming.has_cycles {
                let more = Summary::from_iterations("", Event::CYCLES_MODELLED, &cycles.means());
                summary.events.extend(more.events);
                events.push((Event::CYCLES_MODELLED, cycles.mean(false)));
            }
            for (at, (event, mean)) in events.into_iter().enumerate() {
                let (Some(sum), Some(quantity), Some(mean)) = (&sum, event.quantity(), mean) else {
                    continue;
                };
                let functions = sum.functions(naming.empty, quantity).over(mean.iterations);
                varies |= mean::reads_the_world(&functions);
                summary =
                    summary.with_functions(at, functions, naming.attributor.traces_calls(quantity));
            }
            if naming.has_cycles {
                summary = summary.with_mean(1, cycles.mean(varies));
            }
        }
        summary = summary.with_mean(0, doubling.mean(varies));
    }
    let has_all_threads = meter.reader().is_none() || benchmark.has_all_threads;
    let reach = has_all_threads.then(|| "all threads were counted".to_owned());
    let notes = meter.caveats().into_iter().chain(reach);
    notes.fold(summary, Summary::with_note)
}
