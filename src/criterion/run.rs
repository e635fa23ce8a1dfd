//! Telling one `cargo bench` from the next, although each of its targets is a process.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;
use std::{env, fs, iter, process};

use crate::sys::procfs::Stat;

/// The Cargo command that started this process, or else the process alone.
pub(super) struct CargoRun {
    /// An id that is the same in every process of the run, and in no other.
    pub id: String,
    /// Where the user typed the command. Cargo starts each target in its own package instead.
    pub directory: PathBuf,
}

pub(super) static THIS_RUN: LazyLock<CargoRun> = LazyLock::new(|| {
    of_cargo().unwrap_or_else(|| CargoRun {
        id: format!("{} {:?}", process::id(), SystemTime::now()),
        directory: env::current_dir().unwrap_or_default(),
    })
});

/// This program's package and target, if Cargo started it. Cargo names the file of a benchmark after
/// its target and a hash.
pub(super) fn package_and_target() -> Option<(String, String)> {
    const HASH_DIGITS: usize = 16;

    let package = env::var("CARGO_PKG_NAME").ok()?;
    let program = env::current_exe().ok()?;
    let (target, hash) = program.file_stem()?.to_str()?.rsplit_once('-')?;
    let is_hash = hash.len() == HASH_DIGITS && hash.bytes().all(|it| it.is_ascii_hexdigit());
    (is_hash && env::var_os("CARGO").is_some()).then(|| (package, target.to_owned()))
}

fn of_cargo() -> Option<CargoRun> {
    let cargo = fs::canonicalize(env::var_os("CARGO")?).ok()?;
    let parent = |process: &PathBuf| {
        let id = from_stat(process, |stat| stat.parent())?;
        Some(PathBuf::from(format!("/proc/{id}")))
    };
    // A target runner may stand between Cargo and the benchmark.
    let process = iter::successors(Some(PathBuf::from("/proc/self")), parent)
        .find(|process| fs::read_link(process.join("exe")).is_ok_and(|exe| exe == cargo))?;
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let started = from_stat(&process, |stat| stat.start_time())?;
    Some(CargoRun {
        id: format!("{} {started} {}", process.display(), boot.trim()),
        directory: fs::read_link(process.join("cwd")).ok()?,
    })
}

fn from_stat<T>(process: &Path, field: impl Fn(&Stat) -> Option<T>) -> Option<T> {
    field(&Stat::parse(&fs::read(process.join("stat")).ok()?)?)
}
