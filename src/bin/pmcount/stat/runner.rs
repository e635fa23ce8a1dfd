//! One counted run of the command.

use std::io;

use anyhow::Context;
use pmcount::__program::{Collector, CommandTranslator, Setting, Translated, TranslationOptions};
use pmcount::{Builder, Counts};

use super::arguments::Arguments;
use super::process;
use super::streams::{self, Input};
use super::witness::{Coverage, Witness};
use crate::shared::steadying::{Ended, Launcher};

pub struct Runner {
    launcher: Launcher,
    engine: Engine,
    input: Input,
}

enum Engine {
    Kernel(Builder),
    Translator(CommandTranslator),
}

pub struct Run {
    counted: Counted,
    pub coverage: Coverage,
    pub ended: Ended,
}

enum Counted {
    ByKernel(Box<Counts>),
    ByTranslator(Translated),
}

impl Run {
    pub fn translated(&self) -> Option<&Translated> {
        match &self.counted {
            Counted::ByKernel(_) => None,
            Counted::ByTranslator(translated) => Some(translated),
        }
    }

    pub fn add_to(self, collector: &mut Collector) {
        match self.counted {
            Counted::ByKernel(counts) => collector.push(&counts, self.ended.elapsed),
            Counted::ByTranslator(translated) => collector.push_translated(translated),
        }
    }
}

impl Runner {
    /// With no builder, the command is translated.
    pub fn new(arguments: &Arguments, builder: Option<Builder>) -> anyhow::Result<Self> {
        let mut launcher = arguments.steadying.launcher(&arguments.command)?;
        launcher.is_quiet = arguments.quiet;
        if arguments.quiet || (arguments.json && process::is_stderr_discarded()) {
            let pipe = streams::discarding_pipe().context("cannot discard the output")?;
            launcher.command.stdout(pipe);
        } else if arguments.json {
            launcher.command.stdout(io::stderr());
        }
        let options = TranslationOptions {
            is_portable: arguments.steadying.portable,
            keeps_functions: arguments.json || arguments.output.is_some(),
        };
        let engine = match builder {
            Some(builder) => Engine::Kernel(builder),
            None => Engine::Translator(CommandTranslator::new(&mut launcher.command, options)?),
        };
        Ok(Self {
            launcher,
            engine,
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
        match &self.engine {
            Engine::Kernel(builder) => count(&mut self.launcher, builder),
            Engine::Translator(translator) => translate(&mut self.launcher, translator),
        }
    }
}

fn count(launcher: &mut Launcher, builder: &Builder) -> anyhow::Result<Run> {
    // New counters for each run keep out what an earlier run left in the background.
    let witness = Witness::open()?;
    let group = builder.clone().group()?;
    let ended = launcher.run()?;
    let counts = group.read()?;
    Ok(Run {
        coverage: witness.coverage(&counts)?,
        counted: Counted::ByKernel(Box::new(counts)),
        ended,
    })
}

fn translate(launcher: &mut Launcher, translator: &CommandTranslator) -> anyhow::Result<Run> {
    let mut outcome = None;
    let ended = launcher.run_by(&mut |command, started| {
        let (status, translated) = translator.run(command, started)?;
        outcome = Some(translated);
        Ok(status)
    })?;
    Ok(Run {
        counted: Counted::ByTranslator(outcome.context("the command was not translated")?),
        coverage: Coverage::NoSignOfLoss,
        ended,
    })
}
