//! One counted run of the command.

use std::io;

use anyhow::Context;
use pmcount::__program::Setting;
use pmcount::{Builder, Counts};

use super::arguments::Arguments;
use super::process;
use super::streams::{self, Input};
use super::witness::{Coverage, Witness};
use crate::shared::steadying::{Ended, Launcher};

pub struct Runner {
    launcher: Launcher,
    builder: Builder,
    input: Input,
}

pub struct Run {
    pub counts: Counts,
    pub coverage: Coverage,
    pub ended: Ended,
}

impl Runner {
    pub fn new(arguments: &Arguments, builder: Builder) -> anyhow::Result<Self> {
        let mut launcher = arguments.steadying.launcher(&arguments.command)?;
        launcher.is_quiet = arguments.quiet;
        if arguments.quiet || (arguments.json && process::is_stderr_discarded()) {
            let pipe = streams::discarding_pipe().context("cannot discard the output")?;
            launcher.command.stdout(pipe);
        } else if arguments.json {
            launcher.command.stdout(io::stderr());
        }
        Ok(Self {
            launcher,
            builder,
            input: Input::of_this_process(),
        })
    }

    pub fn input(&self) -> &Input {
        &self.input
    }

    /// The warnings that were printed about steadying that was refused.
    pub fn shortfalls(&self) -> &[String] {
        self.launcher.shortfalls()
    }

    pub fn settings(&self) -> &[Setting] {
        self.launcher.settings()
    }

    pub fn run(&mut self) -> anyhow::Result<Run> {
        self.input
            .rewind()
            .context("cannot rewind standard input")?;
        // New counters for each run keep out what an earlier run left in the background.
        let witness = Witness::open()?;
        let group = self.builder.clone().group()?;
        let ended = self.launcher.run()?;
        let counts = group.read()?;
        Ok(Run {
            coverage: witness.coverage(&counts)?,
            counts,
            ended,
        })
    }
}
