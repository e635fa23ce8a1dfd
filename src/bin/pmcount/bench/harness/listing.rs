//! Asking an executable for its benchmarks. It runs natively for that.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::bench::problem::Problem;

/// A benchmark executable, with the arguments that Cargo gives it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Executable {
    pub path: PathBuf,
    pub arguments: Vec<OsString>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    /// The harness's narrowest filter that selects it.
    pub filter: String,
    /// How many other benchmarks that filter runs before it.
    pub predecessors: usize,
}

/// A listing that breaks off still has the benchmarks before that.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub benchmarks: Vec<Listed>,
    pub problem: Option<Problem>,
}

pub(super) struct Printed {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Executable {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).stdin(Stdio::null());
        command
    }
}

impl Listed {
    pub(super) fn exactly(name: &str, filter: &str) -> Self {
        Self {
            name: name.to_owned(),
            filter: filter.to_owned(),
            predecessors: 0,
        }
    }
}

impl Printed {
    pub fn by(command: &mut Command) -> Result<Self, Problem> {
        let output = command.output().context("cannot start it")?;
        Ok(Self {
            status: output.status,
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        })
    }

    /// The names in libtest's format of a list, which the others imitate.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.stdout.lines().filter_map(|line| {
            (line.strip_suffix(": benchmark")).or_else(|| line.strip_suffix(": bench"))
        })
    }

    pub fn check_status(&self) -> Result<(), Problem> {
        match self.status.success() {
            true => Ok(()),
            false => {
                // A panic in a group's set-up unwinds all of `main`, as it does under `cargo bench`.
                let lost = match self.names().last() {
                    Some(last) => format!("any after `{last}` are lost"),
                    None => "all are lost".to_owned(),
                };
                let reason = format!(
                    "it ended with {} while it listed its benchmarks, so {lost}",
                    self.status
                );
                Err(Problem::failure(reason).with_output(&self.stderr))
            }
        }
    }
}
