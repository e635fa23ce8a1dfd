//! Telling one `cargo bench` from the next, although each of its targets is a process.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;
use std::{env, fs, iter, process};

/// The Cargo command that started this process, or else the process alone.
pub(super) struct Run {
    /// The same in every process of the run, and in no other.
    pub id: String,
    /// Where the user typed the command. Cargo starts each target in its own package instead.
    pub directory: PathBuf,
}

pub(super) static THIS_RUN: LazyLock<Run> = LazyLock::new(|| {
    of_cargo().unwrap_or_else(|| Run {
        id: format!("{} {:?}", process::id(), SystemTime::now()),
        directory: env::current_dir().unwrap_or_default(),
    })
});

fn of_cargo() -> Option<Run> {
    let cargo = fs::canonicalize(env::var_os("CARGO")?).ok()?;
    let parent = |process: &PathBuf| Some(Path::new("/proc").join(stat_field(process, PARENT)?));
    // A target runner may stand between Cargo and the benchmark.
    let process = iter::successors(Some(PathBuf::from("/proc/self")), parent)
        .find(|process| fs::read_link(process.join("exe")).is_ok_and(|exe| exe == cargo))?;
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let started = stat_field(&process, START_TIME)?;
    Some(Run {
        id: format!("{} {started} {}", process.display(), boot.trim()),
        directory: fs::read_link(process.join("cwd")).ok()?,
    })
}

// Fields of /proc/PID/stat, as proc(5) numbers them.
const FIRST_AFTER_NAME: usize = 3;
const PARENT: usize = 4;
const START_TIME: usize = 22;

fn stat_field(process: &Path, number: usize) -> Option<String> {
    let stat = fs::read(process.join("stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.nth(number - FIRST_AFTER_NAME).map(str::to_owned)
}
