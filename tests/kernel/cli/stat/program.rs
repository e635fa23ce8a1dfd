//! Starts the program as any user, even one who may not enter the build directory.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Command;
use std::sync::OnceLock;

use support::folder::{Folder, Run};

/// To be called first as the user who built the program.
pub fn open() -> &'static File {
    static PROGRAM: OnceLock<File> = OnceLock::new();
    PROGRAM.get_or_init(|| File::open(env!("CARGO_BIN_EXE_pmcount")).unwrap())
}

/// The program with these arguments, which spaces part.
pub fn pmcount(folder: &Folder, arguments: &str) -> Command {
    let mut command = Command::new(format!("/proc/self/fd/{}", open().as_raw_fd()));
    command
        .current_dir(folder.path(""))
        .args(arguments.split_whitespace());
    command
}

pub fn run(folder: &Folder, arguments: &str) -> Run {
    Run::of(&mut pmcount(folder, arguments))
}

/// `stat` of a shell script.
pub fn script(folder: &Folder, options: &str, script: &str) -> Run {
    Run::of(pmcount(folder, &format!("stat {options} -- sh -c")).arg(script))
}

/// How many times a script has run `echo >> ran`.
pub fn times_run(folder: &Folder) -> usize {
    std::fs::read(folder.path("ran")).map_or(0, |lines| lines.len())
}

/// A statistic of the first event, from `--json`.
pub fn figure(run: &Run, statistic: &str) -> u64 {
    let figure = run.json()["events"][0][statistic].as_u64();
    figure.unwrap_or_else(|| panic!("no {statistic}: {run:#?}"))
}
