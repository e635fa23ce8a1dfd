//! `pmcount stat`: the counts of a whole command, over repeated runs.

mod events;
#[cfg_attr(not(unix), path = "no_process.rs")]
mod process;
mod progress;
mod runner;
mod runs;
mod streams;
mod text;
mod witness;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::builder::RangedU64ValueParser;
use pmcount::__program::{Collector, is_counted_only_in_regions, shortfalls};
use pmcount::bench::{Repeat, Summary};
use serde::Serialize;

use crate::steadying::{self, Steadying};
use crate::{output, saving};
use runner::Runner;
use runs::Ending;

/// The status when the command caught an interruption and exited with 0: what shells give for Ctrl-C.
const INTERRUPTED: u8 = 130;

/// Count a whole command and its children, over repeated runs
#[derive(clap::Args)]
#[command(
    after_help = "The exit status, or the signal, is the command's. It is 1 if the command cannot \
                  be started or counted."
)]
pub struct Arguments {
    /// Events to count, as in `instructions,page-faults:uk`; can be repeated [default: the usual
    /// ones that can be counted here]
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    /// Count this many runs
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = runs_from(1))]
    repeat: usize,
    /// Run the command this many times first, and leave those runs out
    #[arg(short, long, value_name = "N", default_value_t = 0, value_parser = runs_from(0))]
    warm_up: usize,
    /// Count runs that fail too, and go on [default: stop at the first]
    #[arg(long)]
    ignore_failure: bool,
    /// Short for --ignore-failure. Unlike in perf, children are still counted
    #[arg(short = 'i')]
    ignore_failure_in_short: bool,
    /// Save the results as JSON, for `pmcount diff`, if all the runs are made
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Name the saved result; `pmcount diff` compares results of the same name
    #[arg(long, default_value = "command")]
    name: String,
    /// Print the results as JSON, and send the command's output to stderr
    #[arg(long)]
    json: bool,
    /// Discard the command's standard output, and do not list the steadying that was applied
    #[arg(short, long)]
    quiet: bool,
    /// Never show a progress bar
    #[arg(long)]
    no_progress: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    steadying: Steadying,
}

fn runs_from(least: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=Repeat::MAX_RUNS as u64)
}

pub fn run(mut arguments: Arguments) -> anyhow::Result<ExitCode> {
    let to_stdout = arguments.output.take_if(|path| path == Path::new("-"));
    arguments.json |= to_stdout.is_some();
    arguments.ignore_failure |= arguments.ignore_failure_in_short;
    note_differences_from_perf(&arguments);

    let builder = events::choose(&arguments.events)?;
    let mut collector = Collector::new(&builder, arguments.repeat)?;
    if let Some(event) = collector
        .events()
        .find(|it| is_counted_only_in_regions(*it))
    {
        bail!(
            "cannot count `{event}` for a command: the library counts it only inside its own \
             process; count `instructions:u`, which needs a PMU, or measure a region with \
             `pmcount::bench::Repeat`"
        );
    }
    let caveats = builder.clone().group()?.caveats().to_vec();
    if let Some(path) = &arguments.output {
        saving::check(path).with_context(|| format!("cannot write {path:?}"))?;
    }

    let mut runner = Runner::new(&arguments, builder)?;
    let mut ending = Ending::default();
    let made = runs::make(&arguments, &mut runner, &mut collector, &mut ending);

    let unfinished = (!ending.is_complete).then(|| "a run failed or was interrupted".to_owned());
    let summary = collector.summarize(&arguments.name, ending.failed_runs, unfinished);
    let notes = caveats.iter().map(ToString::to_string).chain(ending.notes);
    let notes = notes.chain(runner.shortfalls().iter().cloned());
    let summary = notes.fold(summary, Summary::with_note);
    let command = text::command_line(&arguments.command);
    let write_json = |out: &mut dyn Write| write_json(out, &summary, &command);
    let mut printed = Ok(());
    if collector.runs() > 0 {
        printed = output::print(|out| match arguments.json {
            true => write_json(out),
            false => text::write(out, &summary, collector.events(), &command),
        });
        shortfalls(&summary).for_each(output::note);
    }
    let is_unsaid = |note: &&String| !runner.shortfalls().contains(note);
    summary
        .notes()
        .iter()
        .filter(is_unsaid)
        .for_each(output::note);
    match &arguments.output {
        Some(path) if ending.is_complete => {
            saving::replace(path, write_json).with_context(|| format!("cannot write {path:?}"))?;
        }
        Some(path) => output::note(format_args!("nothing was saved to {path:?}")),
        None => {}
    }
    made.and(printed)?;
    Ok(match ending.status.success() && !ending.is_complete {
        true => ExitCode::from(INTERRUPTED),
        false => steadying::pass_on(ending.status),
    })
}

/// `perf stat` has these options too, with other meanings.
fn note_differences_from_perf(arguments: &Arguments) {
    if arguments.ignore_failure_in_short {
        output::note("-i is --ignore-failure; unlike in perf, children are still counted");
    }
    if let Some(cpu) = arguments.steadying.cpu() {
        output::note(format_args!(
            "--cpu pins the command; unlike in perf, only the command is counted, and not all \
             that runs on CPU {cpu}"
        ));
    }
}

/// The saved results format, with one more field.
fn write_json(out: &mut dyn Write, summary: &Summary, command: &str) -> io::Result<()> {
    #[derive(Serialize)]
    struct Saved<'a> {
        #[serde(flatten)]
        summary: &'a Summary,
        command: &'a str,
    }
    serde_json::to_writer_pretty(&mut *out, &Saved { summary, command })?;
    writeln!(out)
}
