//! `PMCOUNT_RESULTS`: gathering one run's benchmarks in a file for `pmcount diff`.
//!
//! A measurement is never told a benchmark's name or iterations, so they are read back from the
//! files that criterion wrote while it lived.
//!
//! A process can die without warning. The results are therefore marked as unfinished while any
//! `Criterion` is running, and the mark is removed only when the last one ends normally.

use std::path::{Path, PathBuf};
use std::{env, fs, io, thread};

use super::directory::{self, Sampled, Snapshot};
use super::error::SetupError;
use super::failure::Failure;
use super::meter::Meter;
use super::recordings::Recordings;
use super::run::THIS_RUN;
use crate::bench::Summary;
use crate::error::Result;

const RESULTS_VARIABLE: &str = "PMCOUNT_RESULTS";
/// Names the run that last started a results file, and that file.
const OWNER_FILE: &str = "results-owner";
/// Holds how many of that run's `Criterion`s have begun and not ended well, in any of its processes.
const PENDING_FILE: &str = "results-pending";
const UNFINISHED: &str = "a benchmark panicked, was killed or was not saved, so some are missing";

/// The results file, if one is wanted. The first call in a run empties it, so that a run that fails
/// leaves nothing stale.
pub(super) fn claim_file(home: &Path) -> Result<Option<PathBuf>> {
    let Some(file) = env::var_os(RESULTS_VARIABLE).filter(|file| !file.is_empty()) else {
        return Ok(None);
    };
    let file = THIS_RUN.directory.join(file);
    let (owner_file, owner) = (home.join(OWNER_FILE), format!("{} {file:?}", THIS_RUN.id));
    if !(file.exists() && fs::read_to_string(&owner_file).is_ok_and(|it| it == owner)) {
        write(&file, &[]).map_err(|error| SetupError::of_file(&file, &error))?;
        fs::create_dir_all(home)
            .and_then(|()| fs::write(home.join(PENDING_FILE), "0"))
            .and_then(|()| fs::write(&owner_file, owner))
            .map_err(|error| SetupError::of_file(&owner_file, &error))?;
    }
    Ok(Some(file))
}

pub(super) struct Saver {
    file: PathBuf,
    pending_file: PathBuf,
    before: Snapshot,
}

impl Saver {
    pub fn begin(file: PathBuf, home: &Path, output: &Path) -> Result<Self> {
        let saver = Self {
            file,
            pending_file: home.join(PENDING_FILE),
            before: Snapshot::of(output),
        };
        directory::read_json(&saver.file)
            .and_then(|results| saver.store(results, 1))
            .map_err(|error| SetupError::of_file(&saver.file, &error))?;
        Ok(saver)
    }

    /// Adds the benchmarks that have run since `begin`, of which there should be `expected`, and
    /// those that `failed`.
    pub fn finish(
        &self,
        meter: &Meter,
        recordings: Option<&mut Recordings>,
        expected: usize,
        failed: &[Failure],
    ) {
        let fresh = self.before.fresh_folders();
        let is_whole = fresh.len() >= expected && !thread::panicking();
        let stored = self
            .gather(meter, recordings, &fresh, failed)
            .and_then(|results| self.store(results, -i64::from(is_whole)));
        let (saved, expected) = (fresh.len() + failed.len(), expected + failed.len());
        let file = &self.file;
        match stored {
            Err(error) => eprintln!("pmcount: {}", SetupError::of_file(file, &error)),
            Ok(()) if saved < expected => eprintln!(
                "pmcount: only {saved} of {expected} results are in {file:?}: criterion kept no \
                 samples of the rest, as with --discard-baseline or another output directory"
            ),
            Ok(()) if saved == 0 => {}
            Ok(()) => eprintln!("pmcount: results added to {file:?}: {saved}"),
        }
    }

    fn gather(
        &self,
        meter: &Meter,
        mut recordings: Option<&mut Recordings>,
        fresh: &[PathBuf],
        failed: &[Failure],
    ) -> io::Result<Vec<Summary>> {
        let mut results: Vec<Summary> = directory::read_json(&self.file)?;
        for folder in fresh {
            let sampled = Sampled::load(folder)?;
            let mut summary = summarize(&sampled, meter, &results);
            if let Some(recordings) = &mut recordings
                && let Some(functions) = recordings.take_functions(&sampled)
            {
                summary = summary.with_functions(0, functions, recordings.wants_calls());
            }
            results.push(summary);
        }
        for failure in failed {
            let name = unique_name(&failure.name, &results);
            results.push(Summary::without_value(name, failure.event, failure.reason));
        }
        Ok(results)
    }

    /// Changes the number of pending `Criterion`s, and writes the results marked accordingly.
    fn store(&self, mut results: Vec<Summary>, change: i64) -> io::Result<()> {
        let pending = directory::read_json::<i64>(&self.pending_file)?.saturating_add(change);
        for result in &mut results {
            result.unfinished = (pending > 0).then(|| UNFINISHED.to_owned());
        }
        write(&self.file, &results)?;
        fs::write(&self.pending_file, pending.to_string())
    }
}

fn unique_name(wanted: &str, others: &[Summary]) -> String {
    let mut name = wanted.to_owned();
    for copy in 2.. {
        if others.iter().all(|other| other.name() != name) {
            break;
        }
        name = format!("{wanted} #{copy}");
    }
    name
}

fn summarize(sampled: &Sampled, meter: &Meter, others: &[Summary]) -> Summary {
    let name = unique_name(&sampled.name, others);
    let per_iteration = |(count, iterations): &(f64, f64)| count / iterations;
    let figures: Vec<f64> = sampled.samples.iter().map(per_iteration).collect();
    let summary = Summary::from_iterations(name, meter.event(), &figures);
    let reach = (meter.reader().is_none()).then(|| "all threads were counted".to_owned());
    let notes = meter.caveats().into_iter().chain(reach);
    notes.fold(summary, Summary::with_note)
}

fn write(file: &Path, results: &[Summary]) -> io::Result<()> {
    fs::write(file, serde_json::to_string_pretty(results)? + "\n")
}
