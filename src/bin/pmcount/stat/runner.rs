//! One counted run of the command.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::process::Stdio;

use anyhow::Context;
use pmcount::{Builder, Counts};

use super::witness::{Coverage, Witness};
use super::{Arguments, process};
use crate::steadying::{Ended, Launcher};

pub struct Runner {
    launcher: Launcher,
    builder: Builder,
    /// Standard input and where it stood, if it is a file.
    input: Option<(File, u64)>,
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
        if arguments.quiet {
            launcher.command.stdout(Stdio::null());
        } else if arguments.json {
            launcher.command.stdout(io::stderr());
        }
        let input = process::stdin().and_then(|mut file| {
            let start = file.stream_position().ok()?;
            file.metadata().ok()?.is_file().then_some((file, start))
        });
        Ok(Self {
            launcher,
            builder,
            input,
        })
    }

    pub fn run(&mut self) -> anyhow::Result<Run> {
        if let Some((file, start)) = &mut self.input {
            file.seek(SeekFrom::Start(*start))
                .context("cannot rewind standard input")?;
        }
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
