//! `pmcount stat`: the counts of a whole command, a running process or the machine.

mod arguments;
mod compiler;
mod csv;
mod events;
mod intervals;
mod moments;
mod options;
mod process;
mod progress;
mod runner;
mod runs;
mod streams;
mod tally;
mod text;
mod watched;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use pmcount::__program::{counted, shortfalls};

use crate::shared::printer::Medium;
use crate::shared::{output, saving};
use intervals::IntervalPrinting;

pub use arguments::{StatArguments, USUAL_NAME};
pub use events::choose;
pub use moments::Moments;
pub use options::{CountingOptions, check_environment, runs_from};
pub use runner::{CommandOutput, Runner, Setup};
pub use runs::{Subject, make};
pub use tally::{SavedCommand, Tally};
pub use text::{amount, command_line, label};
pub use watched::Watched;

pub fn run(mut arguments: StatArguments) -> anyhow::Result<ExitCode> {
    let to_stdout = arguments.output.take_if(|path| path == Path::new("-"));
    arguments.options.json |= to_stdout.is_some();
    let has_intervals = arguments.interval_print.is_some();
    ensure!(
        !(arguments.options.json && (has_intervals || arguments.field_separator.is_some())),
        "`-o -` prints JSON, which cannot share standard output with -I or -x; give a file"
    );
    ensure!(
        arguments.watched() == Watched::Command || arguments.steadying.cpu.is_none(),
        "--cpu pins the command, and unlike in perf does not narrow -a or -p to one CPU; drop it, \
         or start the command with `taskset`"
    );
    (arguments.options).note_differences_from_perf(&arguments.steadying);
    let saves = arguments.options.json || arguments.output.is_some();
    check_environment(&arguments.options, saves)?;

    let choice = choose(&arguments.options, arguments.watched(), has_intervals)?;
    let mut tally = Tally::new(&choice, arguments.repeat)?;
    if let Some(path) = &arguments.output {
        saving::check(path).with_context(|| format!("cannot write {path:?}"))?;
    }
    let intervals = arguments.interval_print.map(|period| IntervalPrinting {
        period: Duration::from_millis(period),
        separator: arguments.field_separator.clone(),
        builder: choice.builder.clone(),
    });
    if arguments.command.is_empty() {
        let made = runs::count_attached(&choice, intervals.as_ref(), &mut tally);
        made.and(report(&arguments, &tally, None))?;
        return Ok(ExitCode::SUCCESS);
    }

    let options = &arguments.options;
    let setup = Setup {
        choice: &choice,
        steadying: &arguments.steadying,
        output: match options.json || arguments.field_separator.is_some() {
            _ if options.quiet => CommandOutput::Discarded,
            true => CommandOutput::ToStderr,
            false => CommandOutput::Shown,
        },
        options,
        keeps_functions: saves,
        intervals,
        warm_up: arguments.warm_up,
        repeat: arguments.repeat,
        saves: arguments.output.is_some(),
        shows_lone_failure: true,
    };
    let runner = Runner::new(&arguments.command, &setup)?;
    let mut subjects = [Subject { runner, tally }];
    let made = make(&setup, &mut subjects);
    let [Subject { runner, tally }] = &subjects;
    made.and(report(&arguments, tally, Some(runner)))?;
    Ok(tally.exit_code())
}

/// Prints and saves what there is.
fn report(arguments: &StatArguments, tally: &Tally, runner: Option<&Runner>) -> anyhow::Result<()> {
    let (collector, command) = (&tally.collector, command_line(&arguments.command));
    let mut summary = tally.summarize(&arguments.name, runner);
    let runs = format!("{} of {command}", counted(summary.runs(), "run"));
    let heading = match arguments.watched().description() {
        None => runs,
        Some(watched) => {
            summary = summary.with_note(format!("the counts are those of {watched}"));
            runner.map_or(watched.clone(), |_| format!("{watched}, during {runs}"))
        }
    };
    let saved = SavedCommand {
        summary: &summary,
        command: &command,
    };
    let write_json = |out: &mut dyn Write| output::write_json(out, &saved);
    let mut printed = Ok(());
    if collector.runs() > 0 {
        printed = match &arguments.field_separator {
            _ if arguments.interval_print.is_some() => Ok(()),
            Some(it) => output::print(|out| {
                csv::write(out, &collector.by_event(), collector.runs(), it, None)
            }),
            None if arguments.options.json => output::print(write_json),
            None => Medium::Terminal.print(&text::document(&summary, collector.events(), &heading)),
        };
        shortfalls(&summary).for_each(output::note);
    }
    tally.notes.iter().for_each(output::note);
    match &arguments.output {
        Some(path) if tally.is_complete => {
            saving::replace(path, write_json).with_context(|| format!("cannot write {path:?}"))?;
        }
        Some(path) => output::note(format_args!("nothing was saved to {path:?}")),
        None => {}
    }
    printed
}
