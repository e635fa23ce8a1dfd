//! The counterpart of `unix.rs` for systems without signals, where nothing can be counted.

use std::fs::{File, FileType};
use std::process::ExitStatus;

pub fn died_of_ctrl_c(_: ExitStatus) -> bool {
    false
}

pub fn stdin() -> Option<File> {
    None
}

pub fn is_stderr_discarded() -> bool {
    false
}

pub fn is_fifo(_: FileType) -> bool {
    false
}
