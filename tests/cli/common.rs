//! Runs the program in a folder of its own.

use std::ffi::OsStr;
use std::ops::Deref;
use std::process::Command;

pub use support::folder::Run;

/// A temporary folder in which the program can be run.
pub struct Folder(support::folder::Folder);

impl Folder {
    pub fn new() -> Self {
        Self(support::folder::Folder::new())
    }

    /// A folder that holds one file.
    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        Self(support::folder::Folder::with(name, content))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pmcount"));
        command.current_dir(self.path(""));
        command
    }

    pub fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
        Run::of(self.command().args(arguments))
    }
}

impl Deref for Folder {
    type Target = support::folder::Folder;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
