//! `PMCOUNT_RESULTS`: gathering one run's benchmarks in a file for `pmcount diff`.
//!
//! A measurement is never told a benchmark's name or iterations, so they are read back from the
//! files that criterion wrote while it lived.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs, io};

use super::directory::{self, Sampled};
use super::error::SetupError;
use super::failure::Failure;
use super::run::THIS_RUN;
use crate::bench::Summary;
use crate::{Reader, Result};

const RESULTS_VARIABLE: &str = "PMCOUNT_RESULTS";
/// Names the run that last started a results file, and that file.
const OWNER_FILE: &str = "results-owner";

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
            .and_then(|()| fs::write(&owner_file, owner))
            .map_err(|error| SetupError::of_file(&owner_file, &error))?;
    }
    Ok(Some(file))
}

pub(super) struct Saver {
    file: PathBuf,
    output: PathBuf,
    earlier_runs: BTreeMap<PathBuf, SystemTime>,
}

impl Saver {
    pub fn new(file: PathBuf, output: &Path) -> Self {
        Self {
            file,
            output: output.to_owned(),
            earlier_runs: directory::latest_runs(output),
        }
    }

    /// Adds the benchmarks that have run since `new`, of which there should be `expected`, and
    /// those that `failed`.
    pub fn finish(&self, reader: &Reader, expected: usize, failed: &[Failure]) {
        let expected = expected + failed.len();
        let file = &self.file;
        match self.append(reader, failed) {
            Err(error) => eprintln!("pmcount: {}", SetupError::of_file(file, &error)),
            Ok(saved) if saved < expected => eprintln!(
                "pmcount: only {saved} of {expected} results are in {file:?}: criterion kept no \
                 samples of the rest, as with --discard-baseline or another output directory"
            ),
            Ok(0) => {}
            Ok(saved) => eprintln!("pmcount: results added to {file:?}: {saved}"),
        }
    }

    fn append(&self, reader: &Reader, failed: &[Failure]) -> io::Result<usize> {
        let mut fresh = Vec::from_iter(directory::latest_runs(&self.output));
        fresh.retain(|(folder, time)| self.earlier_runs.get(folder) != Some(time));
        fresh.sort_by_key(|(_, time)| *time);
        let mut results: Vec<Summary> = directory::read_json(&self.file)?;
        for (folder, _) in &fresh {
            results.push(summarize(Sampled::load(folder)?, reader, &results));
        }
        for failure in failed {
            let name = unique_name(&failure.name, &results);
            results.push(Summary::without_value(name, failure.event, failure.reason));
        }
        write(&self.file, &results)?;
        Ok(fresh.len() + failed.len())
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

fn summarize(sampled: Sampled, reader: &Reader, others: &[Summary]) -> Summary {
    let name = unique_name(&sampled.name, others);
    let per_iteration = |(count, iterations): &(f64, f64)| count / iterations;
    let figures: Vec<f64> = sampled.samples.iter().map(per_iteration).collect();
    let summary = Summary::from_iterations(name, reader.event(), &figures);
    let caveats = reader.caveats().iter().map(ToString::to_string);
    caveats.fold(summary, Summary::with_note)
}

fn write(file: &Path, results: &[Summary]) -> io::Result<()> {
    fs::write(file, serde_json::to_string_pretty(results)? + "\n")
}
