//! `pmcount report`: where the counts of a profile or of saved results went.

pub mod profile;
pub mod results;

use std::iter::once;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use pmcount::bench::Summary;
use pmcount::profile::Profile;

use crate::shared::attribution::NOT_IN_PROFILES;
use crate::shared::benchmark_filter::BenchmarkFilter;
use crate::shared::comparable::{Provenance, choose_events};
use crate::shared::history::History;
use crate::shared::label_filter::LabelFilter;
use crate::shared::printer::Medium;
use crate::shared::source::{self, Content};
use crate::shared::{function_table, nesting, output, reading};
use profile::breakdown::{ProfileView, RowDetail};
use profile::files::Files;
use profile::gather::{Report, Sum};
use profile::{document, json};

/// Nobody reads a longer table, and laying one out takes memory.
const DEFAULT_TABLE_ROWS: usize = 1000;

/// Show the counts of each label in a profile, or of each benchmark and function in saved results.
#[derive(clap::Args)]
pub struct ReportArguments {
    /// A profile from `Profiler`, rustc's `.mm_profdata`, or saved results; `-` is standard input.
    /// Several profiles, or a folder of them, are added up. The results of several commits or runs
    /// give each benchmark's history.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Show the call tree.
    #[arg(long, conflicts_with = "by_argument")]
    tree: bool,
    /// Show each thread apart.
    #[arg(long)]
    by_thread: bool,
    /// Show each argument of a label apart.
    #[arg(long)]
    by_argument: bool,
    /// Show each file apart.
    #[arg(long)]
    by_file: bool,
    #[command(flatten)]
    filter: LabelFilter,
    #[command(flatten)]
    benchmarks: BenchmarkFilter,
    /// Show only these events; can be repeated [default: all]
    #[arg(short, long = "event", value_name = "EVENTS")]
    pub events: Vec<String>,
    /// The event to sort a profile by [default: the first]
    #[arg(long, value_name = "EVENT")]
    sort: Option<String>,
    /// Show the count of each function, for the results of translated events.
    #[arg(long)]
    pub by_function: bool,
    /// Like --by-function, and show your source with the count of each line.
    #[arg(long)]
    pub lines: bool,
    /// Show only the N largest rows [default: 1000 labels, 50 functions or 20 in Markdown; all in
    /// JSON]
    #[arg(long, value_name = "N")]
    pub top: Option<NonZeroUsize>,
    /// Print saved results as Markdown.
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
    /// Print a JSON object in place of the table.
    #[arg(long)]
    pub json: bool,
}

/// A history is `diff`'s to show, and that uses this module.
pub fn run(
    arguments: ReportArguments,
    show_history: fn(&History, ReportArguments) -> anyhow::Result<ExitCode>,
) -> anyhow::Result<ExitCode> {
    let paths = source::find(&arguments.files)?;
    let first = match source::open(&paths[0])? {
        Content::Profile(first) => {
            return report_profiles(*first, &paths, &arguments).map(|()| ExitCode::SUCCESS);
        }
        Content::Results(first) => first,
    };
    refuse_views_of_profiles(&paths[0], &arguments)?;
    let mut files = source::with_later_results(first, &paths)?;
    (arguments.benchmarks).apply(files.iter_mut().map(|it| &mut it.1))?;
    match History::of_files(files).into_only_point() {
        Ok(results) => {
            report_results(&arguments.files[0], results, &arguments).map(|()| ExitCode::SUCCESS)
        }
        Err(history) => show_history(&history, arguments),
    }
}

fn refuse_views_of_profiles(file: &Path, arguments: &ReportArguments) -> anyhow::Result<()> {
    arguments.filter.refuse_for_results(file)?;
    for (option, is_given) in [
        ("--tree", arguments.tree),
        ("--by-thread", arguments.by_thread),
        ("--by-argument", arguments.by_argument),
        ("--by-file", arguments.by_file),
        ("--sort", arguments.sort.is_some()),
    ] {
        ensure!(
            !is_given,
            "{option} needs a profile, and {file:?} holds saved results"
        );
    }
    Ok(())
}

fn report_results(
    file: &Path,
    mut results: Vec<Summary>,
    arguments: &ReportArguments,
) -> anyhow::Result<()> {
    choose_events(file, &mut results, &arguments.events)?;
    results.retain(|it| arguments.events.is_empty() || !it.events().is_empty());
    let (results, medium) = (&results[..], Medium::new(arguments.markdown));
    let usual_top = match arguments.json {
        true => usize::MAX,
        false => function_table::usual_rows(medium),
    };
    let view = results::view::ResultsView {
        by_function: arguments.by_function || arguments.lines,
        has_lines: arguments.lines,
        top: arguments.top.map_or(usual_top, NonZeroUsize::get),
    };
    let mut warnings =
        (view.warnings(results)).with_context(|| format!("cannot report on {file:?}"))?;
    if arguments.json {
        results::json::print(results, &view, &warnings)?;
    } else {
        medium.print(&results::document::of(
            results,
            &view,
            &mut warnings,
            medium,
        ))?;
    }
    warnings.iter().for_each(output::warning);
    Ok(())
}

/// `first` is the profile at the first of the `paths`.
fn report_profiles(
    first: Profile,
    paths: &[PathBuf],
    arguments: &ReportArguments,
) -> anyhow::Result<()> {
    let file = &paths[0];
    ensure!(
        !(arguments.by_function || arguments.lines),
        "{file:?} has no functions: {NOT_IN_PROFILES}"
    );
    ensure!(
        !arguments.markdown,
        "--markdown needs saved results, and {file:?} is a profile"
    );
    arguments.benchmarks.refuse_for_profile(file)?;
    let shown =
        Provenance::of_profile(file.display().to_string(), &first).choose(&arguments.events)?;
    let sort_event = (arguments.sort.as_ref().or(shown.first().map(|it| &it.name)))
        .map_or(Ok(0), |name| find_event(&first, name))?;
    let view = ProfileView {
        detail: match (arguments.tree, arguments.by_argument) {
            (true, _) => RowDetail::Tree,
            (_, true) => RowDetail::Arguments,
            _ => RowDetail::Labels,
        },
        by_thread: arguments.by_thread,
        by_file: arguments.by_file,
    };
    let (mut files, report) = read_profiles(first, paths, view, &arguments.filter)?;
    let names = files.events.iter().map(|it| it.name().to_owned());
    files.hidden = names
        .filter(|name| shown.iter().all(|it| it.name != *name))
        .collect();
    arguments.filter.check_matched()?;
    if let Some(note) = nesting::out_of_order_note(report.out_of_order) {
        match paths {
            [file] => output::note(format_args!("{}: {note}", file.display())),
            _ => output::note(note),
        }
    }
    if report.unplaced_hits > 0 {
        output::note(format_args!(
            "hits that this view leaves out: {}; rustc says where they happened only with \
             -Zself-profile-events=default,query-cache-hit",
            output::grouped(report.unplaced_hits)
        ));
    }
    if arguments.filter.is_given() {
        output::note("sums and shares are of the labels that --label keeps");
    }
    let top = arguments.top.map(NonZeroUsize::get);
    if arguments.json {
        json::print(
            &files,
            &report,
            sort_event,
            top.unwrap_or(usize::MAX),
            view.by_file,
        )?;
    } else {
        let top = top.unwrap_or(DEFAULT_TABLE_ROWS);
        Medium::Terminal.print(&document::of(&files, &report, sort_event, top))?;
    }
    Ok(())
}

/// Has one profile open at a time.
fn read_profiles(
    first: Profile,
    paths: &[PathBuf],
    view: ProfileView,
    filter: &LabelFilter,
) -> anyhow::Result<(Files, Report)> {
    let mut files = Files::new(&first, paths.len());
    let mut sum = Sum::new(files.events.len(), view.by_file);
    let later = paths[1..].iter().map(|path| match source::open(path)? {
        Content::Profile(profile) => Ok(*profile),
        Content::Results(_) => Err(source::mixture(&paths[0], path)),
    });
    for (path, profile) in paths.iter().zip(once(Ok(first)).chain(later)) {
        let mut profile = profile?.with_hits();
        files.check(path, &profile)?;
        filter.apply(&mut profile);
        let report = Report::gather(&mut profile, view, |_| {})?;
        let first_thread = files.threads.len();
        files.add(path, &profile);
        if paths.len() == 1 && !view.by_file {
            return Ok((files, report));
        }
        sum.add(&report, first_thread);
    }
    Ok((files, sum.report))
}

fn find_event(profile: &Profile, name: &str) -> anyhow::Result<usize> {
    reading::event_position(profile, name).with_context(|| {
        let names = Vec::from_iter(profile.events().iter().map(|event| event.name())).join(", ");
        format!("cannot sort by {name:?}: the profile has only {names}")
    })
}
