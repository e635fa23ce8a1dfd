//! Signals, CPU time and standard input, between the runs of a command.

use std::fs::{self, File, FileType};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// Notes a request to stop that comes while no command is running, so that results are not lost.
pub struct Interruption(Arc<AtomicUsize>);

impl Interruption {
    pub fn watch() -> io::Result<Self> {
        let latest = Arc::default();
        // A handler would make the command, too, forget that a signal is ignored, as under `nohup`.
        let ignored = ignored_signals().unwrap_or(0);
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            if ignored >> (signal - 1) & 1 == 0 {
                signal_hook::flag::register_usize(signal, Arc::clone(&latest), signal as usize)?;
            }
        }
        Ok(Self(latest))
    }

    /// The status of a process that the signal had ended.
    pub fn status(&self) -> Option<ExitStatus> {
        let signal = self.0.load(Ordering::SeqCst);
        (signal != 0).then(|| ExitStatus::from_raw(signal as i32))
    }
}

pub fn died_of_ctrl_c(status: ExitStatus) -> bool {
    status.signal() == Some(SIGINT)
}

fn ignored_signals() -> Option<u128> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigIgn:"))?;
    u128::from_str_radix(mask.trim(), 16).ok()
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
