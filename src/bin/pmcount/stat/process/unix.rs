//! Signals and standard input, between the runs of a command.

use std::fs::{self, File, FileType};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

pub fn died_of_ctrl_c(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGINT)
}

/// Standard input, sharing its position with the command.
pub fn stdin() -> Option<File> {
    Some(io::stdin().as_fd().try_clone_to_owned().ok()?.into())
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
