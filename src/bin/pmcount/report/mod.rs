//! `pmcount report`: where the counts of a profile or of saved results went.

mod profile;
mod results;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use pmcount::Event;
use pmcount::bench::Summary;
use pmcount::profile::Profile;

use crate::shared::attribution::NOT_IN_PROFILES;
use crate::shared::source::{self, Content};
use crate::shared::{function_table, nesting, output};
use profile::gather::{Detail, Report, View};
use profile::{json, text};

/// Nobody reads a longer table, and laying one out takes memory.
const DEFAULT_TABLE_ROWS: usize = 1000;

/// Show the counts of each label in a profile, or of each benchmark and function in saved results.
#[derive(clap::Args)]
pub struct Arguments {
    /// A profile from `Profiler`, rustc's `.mm_profdata`, or saved results; `-` is standard input.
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
    /// Show the count of each function, for the results of translated events.
    #[arg(long)]
    by_function: bool,
    /// Like --by-function, and show each function's source lines too.
    #[arg(long)]
    lines: bool,
    /// Show only the N largest rows [default: 1000 labels, 50 functions or 20 in Markdown; all in
    /// JSON]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,
    /// Print saved results as Markdown.
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print a JSON object in place of the table.
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    match source::open(&arguments.file)? {
        Content::Profile(profile) => report_profile(*profile, &arguments)?,
        Content::Results(results) => report_results(&results, &arguments)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn report_results(results: &[Summary], arguments: &Arguments) -> anyhow::Result<()> {
    let file = &arguments.file;
    for (option, is_given) in [
        ("--tree", arguments.tree),
        ("--by-thread", arguments.by_thread),
        ("--by-argument", arguments.by_argument),
        ("--sort", arguments.sort.is_some()),
    ] {
        ensure!(
            !is_given,
            "{option} needs a profile, and {file:?} holds saved results"
        );
    }
    let usual_top = match (arguments.json, arguments.markdown) {
        (true, _) => usize::MAX,
        (_, true) => function_table::MARKDOWN_ROWS,
        _ => function_table::TEXT_ROWS,
    };
    let view = results::view::View {
        by_function: arguments.by_function || arguments.lines,
        has_lines: arguments.lines,
        top: arguments.top.map_or(usual_top, NonZeroUsize::get),
    };
    let warnings =
        (view.warnings(results)).with_context(|| format!("cannot report on {file:?}"))?;
    if arguments.json {
        results::json::print(results, &view, &warnings)?;
    } else if arguments.markdown {
        output::print(|out| results::markdown::write(out, results, &view, &warnings))?;
    } else {
        output::print(|out| results::text::write(out, results, &view))?;
    }
    warnings.iter().for_each(output::warning);
    Ok(())
}

fn report_profile(mut profile: Profile, arguments: &Arguments) -> anyhow::Result<()> {
    let file = &arguments.file;
    ensure!(
        !(arguments.by_function || arguments.lines),
        "{file:?} has no functions: {NOT_IN_PROFILES}"
    );
    ensure!(
        !arguments.markdown,
        "--markdown needs saved results, and {file:?} is a profile"
    );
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
    Ok(())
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
