//! Where criterion keeps an event's baselines, and reading its samples back.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::SystemTime;
use std::{env, fs, io};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::event::Event;
use crate::sys::{self, Errno};

/// The deepest path has four folders: the group, the function, the parameter and `new`.
const DEEPEST_LEVEL: usize = 4;

/// Our folder in criterion's default directory. Criterion does not expose that directory, so this
/// follows its rules for finding it.
pub(super) fn home() -> PathBuf {
    static TARGET: OnceLock<PathBuf> = OnceLock::new();
    let in_target = || {
        let target = TARGET.get_or_init(|| target_directory().unwrap_or_else(|| "target".into()));
        target.join("criterion")
    };
    let criterion = env::var_os("CRITERION_HOME").map_or_else(in_target, PathBuf::from);
    criterion.join("pmcount")
}

fn target_directory() -> Option<PathBuf> {
    #[derive(Deserialize)]
    struct Metadata {
        target_directory: PathBuf,
    }

    if let Some(directory) = env::var_os("CARGO_TARGET_DIR") {
        return Some(directory.into());
    }
    let output = Command::new(env::var_os("CARGO")?)
        .args(["metadata", "--format-version=1", "--no-deps"])
        .output()
        .ok()?;
    let metadata: Metadata = serde_json::from_slice(&output.stdout).ok()?;
    Some(metadata.target_directory)
}

/// CI artifact stores refuse a colon, and a slash would nest one event in another.
pub(super) fn of_event(home: &Path, event: Event, has_all_threads: bool) -> PathBuf {
    let reach = if has_all_threads { "_all-threads" } else { "" };
    home.join(event.to_string().replace([':', '/'], "_") + reach)
}

/// Keeps other processes out of an event's folder until this one ends, because a benchmark's name is
/// read back from there. If another has the folder, this takes one beside it.
pub(super) fn claim(usual: PathBuf) -> PathBuf {
    static CLAIMS: Mutex<BTreeMap<PathBuf, (PathBuf, Option<File>)>> = Mutex::new(BTreeMap::new());

    let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    let (folder, _) = claims.entry(usual).or_insert_with_key(|usual| {
        let mut folder = usual.clone();
        for copy in 2_u32.. {
            // Criterion reports a folder that cannot be written.
            let lock = fs::create_dir_all(&folder).and_then(|()| File::open(&folder)).ok();
            if lock.as_ref().map(sys::try_lock) != Some(Err(Errno(libc::EWOULDBLOCK))) {
                if folder != *usual {
                    eprintln!("pmcount: another run is using {usual:?}, so this one's baselines are in {folder:?}");
                }
                return (folder, lock);
            }
            folder = usual.clone();
            folder.as_mut_os_string().push(format!("-{copy}"));
        }
        (folder, None)
    });
    folder.clone()
}

/// The folder of each benchmark's latest run, and when that run was complete.
fn latest_runs(output: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let mut runs = BTreeMap::new();
    let mut level = vec![output.to_owned()];
    for _ in 0..DEEPEST_LEVEL {
        let entries = level.iter().flat_map(fs::read_dir).flatten().flatten();
        level = entries.map(|entry| entry.path()).collect();
        for folder in level.iter().filter(|folder| folder.ends_with("new")) {
            let written = fs::metadata(folder.join("benchmark.json")).and_then(|it| it.modified());
            runs.extend(written.map(|time| (folder.clone(), time)));
        }
    }
    runs
}

/// An event's directory at one moment, to tell later which benchmarks have run since.
pub(super) struct FolderSnapshot {
    output: PathBuf,
    runs: BTreeMap<PathBuf, SystemTime>,
}

impl FolderSnapshot {
    pub fn of(output: &Path) -> Self {
        Self {
            output: output.to_owned(),
            runs: latest_runs(output),
        }
    }

    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.runs.keys()
    }

    /// The folders that were written since, in that order.
    pub fn fresh_folders(&self) -> Vec<PathBuf> {
        let mut fresh = Vec::from_iter(latest_runs(&self.output));
        fresh.retain(|(folder, time)| self.runs.get(folder) != Some(time));
        fresh.sort_by_key(|(_, time)| *time);
        fresh.into_iter().map(|(folder, _)| folder).collect()
    }
}

/// The whole name of the benchmark that last ran in a folder.
pub(super) fn name_in(folder: &Path) -> io::Result<String> {
    #[derive(Deserialize)]
    struct Benchmark {
        full_id: String,
    }

    read_json(&folder.join("benchmark.json")).map(|Benchmark { full_id }| full_id)
}

/// One benchmark as criterion saved it.
pub(super) struct Sampled {
    pub name: String,
    /// The count and the iterations of each sample.
    pub samples: Vec<(f64, f64)>,
}

impl Sampled {
    pub fn load(folder: &Path) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct Samples {
            iters: Vec<f64>,
            times: Vec<f64>,
        }

        let Samples { iters, times } = read_json(&folder.join("sample.json"))?;
        // Counts are whole, so rounding undoes the floor and nothing else.
        let counts = times.into_iter().map(f64::round);
        Ok(Self {
            name: name_in(folder)?,
            samples: counts.zip(iters).collect(),
        })
    }
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}
