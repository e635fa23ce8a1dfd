//! One counted run of the command.

use std::ffi::OsString;
use std::io;

use anyhow::Context;
use pmcount::__program::{
    Collector, CommandTranslator, Coverage, Setting, Translated, TranslationOptions, Usage,
    events_of, start_by_fork, wait_with_usage,
};
use pmcount::{Builder, Count};

use super::coverage::CoverageCheck;
use super::events::Choice;
use super::intervals::Intervals;
use super::process;
use super::streams::{self, Input};
use super::watched::Watched;
use crate::shared::steadying::{Ended, Launcher, Steadying};

/// How commands are run and counted.
pub struct Setup<'a> {
    pub choice: &'a Choice,
    pub steadying: &'a Steadying,
    pub output: Output,
    /// Leaves out the notes on steadying that was applied.
    pub is_quiet: bool,
    pub keeps_functions: bool,
    pub intervals: Option<Intervals>,
}

/// Where the command's standard output goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Shown,
    ToStderr,
    Discarded,
}

pub struct Runner {
    command: Vec<OsString>,
    launcher: Launcher,
    engine: Engine,
    input: Input,
}

enum Engine {
    Kernel(Box<Kernel>),
    Translator(CommandTranslator),
}

struct Kernel {
    builder: Builder,
    watched: Watched,
    intervals: Option<Intervals>,
}

pub struct Run {
    counted: Counted,
    pub coverage: Coverage,
    pub ended: Ended,
    pub caveats: Vec<String>,
}

enum Counted {
    ByKernel(Vec<Count>, Option<Usage>),
    ByTranslator(Box<Translated>),
}

impl Run {
    pub fn translated(&self) -> Option<&Translated> {
        match &self.counted {
            Counted::ByKernel(..) => None,
            Counted::ByTranslator(translated) => Some(translated),
        }
    }

    pub fn add_to(self, collector: &mut Collector) {
        match self.counted {
            Counted::ByKernel(counts, usage) => collector.push(&counts, self.ended.elapsed, usage),
            Counted::ByTranslator(translated) => collector.push_translated(*translated),
        }
    }
}

impl Runner {
    pub fn new(command: &[OsString], setup: &Setup<'_>) -> anyhow::Result<Self> {
        let mut launcher = setup.steadying.launcher(command)?;
        launcher.is_quiet = setup.is_quiet;
        launcher.launch.has_fixed_cpu = setup.choice.is_translated;
        match setup.output {
            Output::Shown => {}
            Output::ToStderr if !process::is_stderr_discarded() => {
                launcher.command.stdout(io::stderr());
            }
            Output::ToStderr | Output::Discarded => {
                let pipe = streams::discarding_pipe().context("cannot discard the output")?;
                launcher.command.stdout(pipe);
            }
        }
        if setup.choice.has_peak_memory {
            start_by_fork(&mut launcher.command);
        }
        let options = TranslationOptions {
            is_portable: setup.steadying.portable,
            keeps_functions: setup.keeps_functions,
        };
        let engine = match setup.choice.is_translated {
            true => {
                let events = events_of(&setup.choice.builder)?;
                Engine::Translator(CommandTranslator::new(
                    &mut launcher.command,
                    &events,
                    options,
                )?)
            }
            false => Engine::Kernel(Box::new(Kernel {
                builder: setup.choice.builder.clone(),
                watched: setup.choice.watched.clone(),
                intervals: setup.intervals.clone(),
            })),
        };
        Ok(Self {
            command: command.to_vec(),
            launcher,
            engine,
            input: Input::of_this_process(),
        })
    }

    pub fn command(&self) -> &[OsString] {
        &self.command
    }

    pub fn input(&self) -> &Input {
        &self.input
    }

    /// The warnings that were printed about steadying that was refused.
    pub fn shortfalls(&self) -> &[String] {
        self.launcher.shortfalls()
    }

    /// The steadying of what is counted. A process that was running already has none.
    pub fn settings(&self) -> &[Setting] {
        match &self.engine {
            Engine::Kernel(kernel) if matches!(kernel.watched, Watched::Processes(_)) => &[],
            _ => self.launcher.settings(),
        }
    }

    /// Prepares for a run that comes after one of `other`.
    pub fn follow(&mut self, other: &Self) {
        self.launcher.follow(&other.launcher);
    }

    pub fn run(&mut self) -> anyhow::Result<Run> {
        self.input
            .rewind()
            .context("cannot rewind standard input")?;
        match &self.engine {
            Engine::Kernel(kernel) => count(&mut self.launcher, kernel),
            Engine::Translator(translator) => translate(&mut self.launcher, translator),
        }
    }
}

fn count(launcher: &mut Launcher, kernel: &Kernel) -> anyhow::Result<Run> {
    // New counters for each run keep out what an earlier run left in the background.
    let mut counters = kernel.watched.open(&kernel.builder)?;
    let check = CoverageCheck::start(&kernel.watched, &kernel.builder)?;
    let (mut usage, mut laps, mut printed) = (None, None, Ok(()));
    let ended = launcher.run_by(&mut |command, started| {
        counters.start().map_err(io::Error::other)?;
        laps = kernel.intervals.as_ref().map(Intervals::start);
        let child = command.spawn()?;
        started(child.id());
        let wait = || wait_with_usage(child);
        let (status, waited);
        (waited, printed) = match &mut laps {
            Some(laps) => laps.print_during(&mut counters, wait),
            None => (wait(), Ok(())),
        };
        (status, usage) = waited?;
        counters.stop().map_err(io::Error::other)?;
        Ok(status)
    })?;
    printed?;
    laps.map_or(Ok(()), |mut laps| laps.print(&mut counters))?;
    Ok(Run {
        coverage: check.end(),
        counted: Counted::ByKernel(counters.read()?, usage),
        ended,
        caveats: counters.caveats(),
    })
}

fn translate(launcher: &mut Launcher, translator: &CommandTranslator) -> anyhow::Result<Run> {
    let mut outcome = None;
    let ended = launcher.run_by(&mut |command, started| {
        let (status, translated) = translator.run(command, started)?;
        outcome = Some(translated);
        Ok(status)
    })?;
    let translated = outcome.context("the command was not translated")?;
    Ok(Run {
        coverage: match translated.left_threads_running() {
            true => Coverage::LeftRunning,
            false => Coverage::Whole,
        },
        counted: Counted::ByTranslator(Box::new(translated)),
        ended,
        caveats: Vec::new(),
    })
}
