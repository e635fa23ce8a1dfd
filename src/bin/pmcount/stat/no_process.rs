//! The counterpart of `process.rs` for systems without signals, where nothing can be counted.

use std::fs::File;
use std::io;
use std::process::ExitStatus;
use std::time::Duration;

pub struct Interruption;

impl Interruption {
    pub fn watch() -> io::Result<Self> {
        Ok(Self)
    }

    pub fn status(&self) -> Option<ExitStatus> {
        None
    }
}

pub fn died_of_ctrl_c(_: ExitStatus) -> bool {
    false
}

pub fn user_time_of_children() -> Duration {
    Duration::ZERO
}

pub fn stdin() -> Option<File> {
    None
}
