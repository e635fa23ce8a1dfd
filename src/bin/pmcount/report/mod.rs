//! `pmcount report`: where the counts of a profile went.

mod coverage;
mod gather;
mod json;
mod rows;
mod text;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use pmcount::Event;
use pmcount::profile::Profile;

use crate::shared::{nesting, output};
use gather::{Detail, Report, View};

/// Nobody reads a longer table, and laying one out takes memory.
const DEFAULT_TABLE_ROWS: usize = 1000;

/// Show the calls, self and total count and share of each label in a profile.
#[derive(clap::Args)]
pub struct Arguments {
    /// A profile from `Profiler`, or rustc's `.mm_profdata`; `-` is standard input.
    file: PathBuf,
    /// Show the call tree.
    #[arg(long, conflicts_with = "by_argument")]
    tree: bool,
    /// Show each thread apart.
    #[arg(long)]
    by_thread: bool,
    /// Show each argument of a label apart.
    #[arg(long)]
    by_argument: bool,
    /// The event to sort by [default: the profile's first]
    #[arg(long, value_name = "EVENT")]
    sort: Option<String>,
    /// Show only the N largest rows [default: 1000 in a table, all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Print a JSON object in place of the table.
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let mut profile = crate::shared::reading::profile(&arguments.file)?;
    let sort_event = arguments
        .sort
        .as_deref()
        .map_or(Ok(0), |name| find_event(&profile, name))?;
    let detail = match (arguments.tree, arguments.by_argument) {
        (true, _) => Detail::Tree,
        (_, true) => Detail::Arguments,
        _ => Detail::Labels,
    };
    let report = Report::gather(
        &mut profile,
        View {
            detail,
            by_thread: arguments.by_thread,
        },
    )?;
    output::profile_notes(arguments.file.display(), &profile);
    if let Some(note) = nesting::out_of_order_note(report.out_of_order) {
        output::note(format_args!("{}: {note}", arguments.file.display()));
    }
    let top = arguments.top.map(NonZeroUsize::get);
    if arguments.json {
        json::print(&profile, &report, sort_event, top.unwrap_or(usize::MAX))?;
    } else {
        let top = top.unwrap_or(DEFAULT_TABLE_ROWS);
        output::print(|out| text::write(out, &profile, &report, sort_event, top))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Takes the name as the profile has it, or any other spelling of the same event.
fn find_event(profile: &Profile, name: &str) -> anyhow::Result<usize> {
    let names: Vec<_> = profile.events().iter().map(|event| event.name()).collect();
    let position = |name: &str| names.iter().position(|recorded| *recorded == name);
    position(name)
        .or_else(|| position(&name.parse::<Event>().ok()?.to_string()))
        .with_context(|| {
            format!(
                "cannot sort by {name:?}: the profile has only {}",
                names.join(", ")
            )
        })
}
