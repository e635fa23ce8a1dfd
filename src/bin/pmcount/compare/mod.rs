//! `pmcount compare`: commands that are run in turn, and how each differs from the first.

mod arguments;
mod change;
mod commands;
mod comparison;
mod document;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;

use crate::shared::printer::Medium;
use crate::shared::{output, saving};
use crate::stat::{self, CommandOutput, Runner, SavedCommand, Setup, Subject, Tally, Watched};
pub use arguments::CompareArguments;
use comparison::Candidate;

const RUNS: usize = 20;
/// Enough to see whether the count repeats.
const TRANSLATED_RUNS: usize = 3;

pub fn run(mut arguments: CompareArguments) -> anyhow::Result<ExitCode> {
    if arguments.outputs == [Path::new("-")] && !arguments.markdown {
        arguments.outputs.clear();
        arguments.options.json = true;
    }
    arguments.check()?;
    for path in &arguments.outputs {
        saving::check(path).with_context(|| format!("cannot write {path:?}"))?;
    }
    let (options, commands) = (&arguments.options, commands::split(&arguments)?);
    options.note_differences_from_perf(&arguments.steadying);
    stat::check_environment(options, options.json || !arguments.outputs.is_empty())?;
    let choice = stat::choose(options, Watched::Command, false)?;
    let usual_runs = if choice.is_translated {
        TRANSLATED_RUNS
    } else {
        RUNS
    };
    let setup = Setup {
        choice: &choice,
        options,
        steadying: &arguments.steadying,
        output: match arguments.show_output {
            true => CommandOutput::ToStderr,
            false => CommandOutput::Discarded,
        },
        keeps_functions: true,
        intervals: None,
        warm_up: arguments.warm_up,
        repeat: arguments.repeat.unwrap_or(usual_runs),
        saves: !arguments.outputs.is_empty(),
        shows_lone_failure: false,
    };
    let mut subjects = Vec::new();
    for words in &commands.words {
        let runner = Runner::new(words, &setup)?;
        let mut tally = Tally::new(&choice, setup.repeat)?;
        tally.note(commands.note.clone());
        subjects.push(Subject { runner, tally });
    }
    let made = stat::make(&setup, &mut subjects);

    let candidates = comparison::of(&subjects, &arguments.labels());
    let notes = comparison::notes(&subjects, &candidates);
    let printed = print(&arguments, &subjects, &candidates, &notes);
    notes.iter().for_each(output::note);
    let saved = save(&arguments.outputs, &subjects, &candidates);
    made.and(printed).and(saved)?;
    let failed = subjects.iter().find(|it| !it.tally.status.success());
    Ok(failed.unwrap_or(&subjects[0]).tally.exit_code())
}

fn print(
    arguments: &CompareArguments,
    subjects: &[Subject],
    candidates: &[Candidate],
    notes: &[String],
) -> anyhow::Result<()> {
    if candidates.iter().any(|it| it.summary.runs() == 0) {
        return Ok(());
    }
    if arguments.options.json {
        return output::print(|out| comparison::write_json(out, candidates));
    }
    let medium = Medium::new(arguments.markdown);
    let notes = [notes, &subjects[0].runner.launcher.shortfalls].concat();
    medium.print(&document::of(
        &candidates[0],
        &candidates[1..],
        notes,
        medium,
    ))
}

fn save(paths: &[PathBuf], subjects: &[Subject], candidates: &[Candidate]) -> anyhow::Result<()> {
    for ((path, Subject { runner, tally }), candidate) in paths.iter().zip(subjects).zip(candidates)
    {
        if !tally.is_complete {
            output::note(format_args!("nothing was saved to {path:?}"));
            continue;
        }
        let saved = saving::replace(path, |out| {
            if paths.len() == 1 {
                return comparison::write_json(out, candidates);
            }
            // `diff` pairs results by name, so each gets the one that `stat` gives.
            let saved = SavedCommand {
                summary: &tally.summarize(stat::USUAL_NAME, Some(runner)),
                command: &candidate.command,
            };
            output::write_json(out, &saved)
        });
        saved.with_context(|| format!("cannot write {path:?}"))?;
    }
    Ok(())
}
