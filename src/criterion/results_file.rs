//! The file of `PMCOUNT_RESULTS`, which all the targets of one run add to.
//!
//! A process can die without warning. The results are therefore marked as unfinished while any target
//! or `Criterion` is running, and the mark is removed only when the last one has ended well.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, io, process};

use serde::{Deserialize, Serialize};

use super::error::SetupError;
use super::run::{self, THIS_RUN};
use super::{directory, doubling};
use crate::bench::Summary;
use crate::error::Result;
use crate::sys;

const RESULTS_VARIABLE: &str = "PMCOUNT_RESULTS";
const UNFINISHED: &str =
    "a benchmark or its target failed, was killed or was not saved, so some are missing";

/// This process and its file, once it is among the pending.
static JOINED: OnceLock<(u32, ResultsFile)> = OnceLock::new();

#[derive(Clone)]
pub(super) struct ResultsFile {
    path: PathBuf,
    /// Holds its [`ResultsProgress`]. Runs that save to different files have different ones.
    progress_file: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct ResultsProgress {
    /// The run that last started the file.
    run: String,
    /// How many of its targets and `Criterion`s have begun and not ended well.
    pending: i64,
}

sys::at_process_start!(join_as_a_target);

/// A target can fail before it has a `Criterion`.
fn join_as_a_target() {
    if env::var_os(RESULTS_VARIABLE).is_some()
        && doubling::is_sampling()
        && run::package_and_target().is_some()
    {
        // The first `config` tries again, and reports the error.
        let _ = ResultsFile::claim();
    }
}

fn leave_as_a_target(has_succeeded: bool) {
    // A forked child inherits the hook, but is no target.
    if let Some((_, file)) = JOINED
        .get()
        .filter(|(id, _)| has_succeeded && *id == process::id())
        && let Err(error) = file.update(-1, |_| Ok(()))
    {
        eprintln!("pmcount: {error}");
    }
}

impl ResultsFile {
    /// The file, if one is wanted. The first call in a run empties it, so that a run that fails leaves
    /// nothing stale.
    pub fn claim() -> Result<Option<Self>> {
        let Some(path) = env::var_os(RESULTS_VARIABLE).filter(|file| !file.is_empty()) else {
            return Ok(None);
        };
        let (path, home) = (THIS_RUN.directory.join(path), directory::home());
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&path);
        let progress_file = home.join(format!("results-{hash:016x}"));
        let file = Self {
            // The program may change its directory before it exits.
            progress_file: std::path::absolute(&progress_file).unwrap_or(progress_file),
            path,
        };
        let progress = directory::read_json::<ResultsProgress>(&file.progress_file);
        if !(file.path.exists() && progress.is_ok_and(|it| it.run == THIS_RUN.id)) {
            file.write(&[])
                .map_err(|error| SetupError::of_file(&file.path, &error))?;
            (fs::create_dir_all(home).and_then(|()| file.write_progress(0)))
                .map_err(|error| SetupError::of_file(&file.progress_file, &error))?;
        }
        if JOINED.set((process::id(), file.clone())).is_ok() {
            file.update(1, |_| Ok(()))?;
            sys::at_exit_with_success(leave_as_a_target);
        }
        Ok(Some(file))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Edits the results, changes the number of the pending, and marks the results accordingly.
    pub fn update(
        &self,
        change: i64,
        edit: impl FnOnce(&mut Vec<Summary>) -> io::Result<()>,
    ) -> Result<()> {
        let update = || {
            let mut results: Vec<Summary> = directory::read_json(&self.path)?;
            edit(&mut results)?;
            let progress: ResultsProgress = directory::read_json(&self.progress_file)?;
            let pending = progress.pending.saturating_add(change);
            for result in &mut results {
                result.unfinished = (pending > 0).then(|| UNFINISHED.to_owned());
            }
            self.write(&results)?;
            self.write_progress(pending)
        };
        update().map_err(|error| SetupError::of_file(&self.path, &error))
    }

    fn write(&self, results: &[Summary]) -> io::Result<()> {
        fs::write(&self.path, serde_json::to_string_pretty(results)? + "\n")
    }

    fn write_progress(&self, pending: i64) -> io::Result<()> {
        let run = THIS_RUN.id.clone();
        fs::write(
            &self.progress_file,
            serde_json::to_string(&ResultsProgress { run, pending })?,
        )
    }
}
