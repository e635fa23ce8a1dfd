//! Signals, CPU time and standard input, between the runs of a command.

use std::fs::{self, File, FileType};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

pub fn died_of_ctrl_c(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGINT)
}

/// The user-mode CPU time of all the descendants that have been waited for.
pub fn user_time_of_children() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN);
    Duration::from_micros(usage.map_or(0, |usage| usage.user_time().num_microseconds() as u64))
}

/// Standard input, sharing its position with the command.
pub fn stdin() -> Option<File> {
    io::stdin()
        .as_fd()
        .try_clone_to_owned()
        .ok()
        .map(File::from)
}

/// Whether standard error is `/dev/null`.
pub fn is_stderr_discarded() -> bool {
    let stderr = io::stderr().as_fd().try_clone_to_owned().map(File::from);
    match (
        stderr.and_then(|it| it.metadata()),
        fs::metadata("/dev/null"),
    ) {
        (Ok(ours), Ok(null)) => ours.file_type().is_char_device() && ours.rdev() == null.rdev(),
        _ => false,
    }
}

pub fn is_fifo(kind: FileType) -> bool {
    kind.is_fifo()
}

pub fn is_socket(kind: FileType) -> bool {
    kind.is_socket()
}
