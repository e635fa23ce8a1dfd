//! `pmcount stat`: the counts of a whole command, over repeated runs.

mod arguments;
mod events;
mod process;
mod progress;
mod runner;
mod runs;
mod streams;
mod text;
mod witness;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use pmcount::__program::{Collector, shortfalls};
use pmcount::bench::Summary;
use serde::Serialize;

use crate::shared::{output, saving, steadying};
pub use arguments::Arguments;
use runner::Runner;
use runs::Ending;

/// The status when the command caught an interruption and exited with 0: what shells give for Ctrl-C.
const INTERRUPTED: u8 = 130;

pub fn run(mut arguments: Arguments) -> anyhow::Result<ExitCode> {
    let to_stdout = arguments.output.take_if(|path| path == Path::new("-"));
    arguments.json |= to_stdout.is_some();
    arguments.ignore_failure |= arguments.ignore_failure_in_short;
    arguments::note_differences_from_perf(&arguments);

    let builder = events::choose(&arguments.events)?;
    let mut collector = Collector::new(&builder, arguments.repeat)?;
    let is_translated = events::are_translated(collector.events())?;
    let caveats = match is_translated {
        true => Vec::new(),
        false => builder.clone().group()?.caveats().to_vec(),
    };
    if let Some(path) = &arguments.output {
        saving::check(path).with_context(|| format!("cannot write {path:?}"))?;
    }

    let mut runner = Runner::new(&arguments, (!is_translated).then_some(builder))?;
    let mut ending = Ending::default();
    let made = runs::make(&arguments, &mut runner, &mut collector, &mut ending);

    let unfinished = match (ending.is_complete, ending.has_gaps) {
        (false, _) => Some("a run failed or was interrupted".to_owned()),
        (true, true) => Some("a part of the command could not be translated".to_owned()),
        (true, false) => None,
    };
    let summary = collector.summarize(
        &arguments.name,
        ending.failed_runs,
        unfinished,
        runner.settings(),
    );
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
