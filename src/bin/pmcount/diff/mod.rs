//! `pmcount diff`: what changed between two profiles or two sets of saved results.

mod comparison;
mod failure;
mod input;
mod json;
mod limit;
mod markdown;
mod number;
mod scope;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use crate::shared::output;
use crate::shared::reading::is_stdin;
use comparison::{Comparison, Outcome};
use input::Input;
use limit::Limit;

/// Compare two profiles, or two files of saved benchmark or repeat results
#[derive(clap::Args)]
#[command(
    after_help = "With --max-increase, the exit status is 3 if the limit is exceeded, and 1 if \
                  missing counts or failed work leave that open."
)]
pub struct Arguments {
    /// The baseline
    old: PathBuf,
    /// The file to compare with it. Either can be `-`, for standard input
    new: PathBuf,
    /// Exit with 3 if a label's self count rises by more than this: `1%`, or an amount such as `500`
    #[arg(long, value_name = "LIMIT", allow_hyphen_values = true)]
    max_increase: Option<Limit>,
    /// Compare and gate only this event; can be repeated [default: compare all; gate the counts
    /// that the scheduler does not decide, or else the times]
    #[arg(short, long)]
    event: Vec<String>,
    /// Gate the results of a command that failed too, as saved by `pmcount stat --ignore-failure`
    #[arg(long)]
    ignore_failure: bool,
    /// Show the N largest changes of each event, and all that fail the gate [default: all, or 50 in
    /// Markdown]
    #[arg(long, value_name = "N", conflicts_with = "json")]
    top: Option<usize>,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print a versioned JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        !(is_stdin(&arguments.old) && is_stdin(&arguments.new)),
        "only one of the two files can be `-`, which is standard input"
    );
    let read = |path| Input::read(path, arguments.ignore_failure);
    let (old, new) = (read(&arguments.old)?, read(&arguments.new)?);
    let comparison = Comparison::of(
        &old,
        &new,
        &arguments.event,
        arguments.max_increase.as_ref(),
    )?;
    if arguments.json {
        json::print(&comparison)?;
    } else if arguments.markdown {
        output::print(|out| markdown::write(out, &comparison, arguments.top.unwrap_or(50)))?;
    } else {
        output::print(|out| text::write(out, &comparison, arguments.top.unwrap_or(usize::MAX)))?;
    }
    comparison.notes.iter().for_each(output::note);
    comparison.warnings.iter().for_each(output::warning);
    match comparison.outcome() {
        None | Some(Outcome::Passed) => Ok(ExitCode::SUCCESS),
        Some(Outcome::Exceeded) => Ok(ExitCode::from(output::LIMIT_EXCEEDED)),
        Some(Outcome::Undecided) => anyhow::bail!(
            "the limit cannot be checked, for the reasons above; measure again, or if an event \
             was not counted, choose others with --event"
        ),
    }
}
