//! One counted run of the command.

use std::ffi::OsString;
use std::io;

use anyhow::Context;
use pmcount::__program::{
    CommandTranslator, Coverage, Setting, Translated, TranslationOptions, Usage, events_of,
    start_by_fork, wait_with_usage,
};
use pmcount::Count;

use super::events::Choice;
use super::intervals::{IntervalPrinting, Laps};
use super::options::CountingOptions;
use super::process;
use super::streams::{self, CommandInput};
use super::watched::{CoverageCheck, Watched};
use crate::shared::steadying::{Ended, Launcher, Steadying};
use pmcount::Event;

/// How commands are run and counted, and how often.
pub struct Setup<'a> {
    pub choice: &'a Choice,
    pub options: &'a CountingOptions,
    pub steadying: &'a Steadying,
    pub output: CommandOutput,
    pub keeps_functions: bool,
    pub intervals: Option<IntervalPrinting>,
    pub warm_up: usize,
    pub repeat: usize,
    pub saves: bool,
    /// Whether a run that was cut short is worth showing, if there is no other.
    pub shows_lone_failure: bool,
}

/// Where the command's standard output goes.
#[derive(Clone, Copy, PartialEq)]
pub enum CommandOutput {
    Shown,
    ToStderr,
    Discarded,
}

pub struct Runner<'a> {
    pub command: Vec<OsString>,
    pub launcher: Launcher,
    pub input: CommandInput,
    setup: &'a Setup<'a>,
    /// `None` if the kernel counts.
    translator: Option<CommandTranslator>,
}

pub struct Run {
    pub counted: Counted,
    pub coverage: Coverage,
    pub ended: Ended,
    pub caveats: Vec<String>,
}

pub enum Counted {
    ByKernel(Vec<Count>, Option<Usage>),
    ByTranslator(Box<Translated>),
}

impl<'a> Runner<'a> {
    pub fn new(command: &[OsString], setup: &'a Setup<'a>) -> anyhow::Result<Self> {
        let mut launcher = setup.steadying.launcher(command)?;
        launcher.is_quiet = setup.options.quiet;
        launcher.launch.has_fixed_cpu = setup.choice.is_translated;
        match setup.output {
            CommandOutput::Shown => {}
            CommandOutput::ToStderr if !process::is_stderr_discarded() => {
                launcher.command.stdout(io::stderr());
            }
            CommandOutput::ToStderr | CommandOutput::Discarded => {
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
            traces_calls: setup.options.calls,
        };
        let events = (setup.choice.is_translated).then(|| events_of(&setup.choice.builder));
        let events = events.transpose()?;
        anyhow::ensure!(
            !options.traces_calls
                || events
                    .iter()
                    .flatten()
                    .any(|it| *it == Event::INSTRUCTIONS_TRANSLATED),
            "--calls needs `-e instructions-translated:u`"
        );
        let translator =
            events.map(|it| CommandTranslator::new(&mut launcher.command, &it, options));
        let translator = translator.transpose()?;
        Ok(Self {
            command: command.to_vec(),
            launcher,
            setup,
            translator,
            input: CommandInput::of_this_process(),
        })
    }

    /// The steadying of what is counted. A process that was running already has none.
    pub fn settings(&self) -> &[Setting] {
        match self.setup.choice.watched {
            Watched::Processes(_) => &[],
            _ => &self.launcher.settings,
        }
    }

    pub fn run(&mut self) -> anyhow::Result<Run> {
        self.input
            .rewind()
            .context("cannot rewind standard input")?;
        match &self.translator {
            None => count(&mut self.launcher, self.setup),
            Some(translator) => translate(&mut self.launcher, translator),
        }
    }
}

fn count(launcher: &mut Launcher, setup: &Setup<'_>) -> anyhow::Result<Run> {
    let Choice {
        watched, builder, ..
    } = setup.choice;
    // New counters for each run keep out what an earlier run left in the background.
    let mut counters = watched.open(builder)?;
    let check = CoverageCheck::start(watched, builder)?;
    let (ended, (usage, laps, printed)) = launcher.run_by(|command, started| {
        counters.start().map_err(io::Error::other)?;
        let mut laps = setup.intervals.as_ref().map(Laps::start);
        let child = command.spawn()?;
        started(child.id());
        let wait = || wait_with_usage(child);
        let (waited, printed) = match &mut laps {
            Some(laps) => laps.print_during(&mut counters, wait),
            None => (wait(), Ok(())),
        };
        let (status, usage) = waited?;
        counters.stop().map_err(io::Error::other)?;
        Ok((status, (usage, laps, printed)))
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
    let (ended, translated) =
        launcher.run_by(|command, started| translator.run(command, started))?;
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
