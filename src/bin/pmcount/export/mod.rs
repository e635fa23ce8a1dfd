//! `pmcount export`: a profile or saved results in another tool's format.

mod callgrind;
mod chrome;
mod flame;
mod function_stacks;
mod html;
mod measureme;
mod results;
mod services;
mod source;
mod span_stacks;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use clap::ValueEnum;
use pmcount::bench::Summary;
use pmcount::profile::Profile;

use self::results::{ResultChoice, Results};
use self::source::ProfileExport;
use crate::diff::Limit;
use crate::shared::comparable::{Provenance, choose_events};
use crate::shared::destination::Destination;
use crate::shared::label_filter::LabelFilter;
use crate::shared::output;
use crate::shared::page::Page;
use crate::shared::reading::is_stdin;
use crate::shared::source::{self as content, Content};

/// Convert a profile or saved results to a page, a flame graph, or another tool's format
#[derive(clap::Args)]
pub struct ExportArguments {
    /// Saved results, a profile, or rustc's .mm_profdata; `-` is standard input. A folder stands
    /// for its files. For `html`, the results of several commits or runs give a history
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write
    #[arg(long, short, value_enum)]
    format: ExportFormat,
    /// Where to write it; `-` is standard output
    #[arg(long, short, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// The events to export; can be repeated [default: the first; all for `html`, `bencher` and `github-benchmark`]
    #[arg(long = "event", short, value_name = "EVENTS")]
    events: Vec<String>,
    /// The most frames in a stack, for `folded` and `svg`; deeper ones go in the last frame's row
    #[arg(long, value_name = "N", default_value = "1000")]
    max_depth: NonZeroUsize,
    /// An earlier profile or earlier results to compare with, for `html`, `svg` and `folded`
    #[arg(long, value_name = "OLD")]
    baseline: Option<PathBuf>,
    /// For `html` with a baseline or a history: the limit of the page's verdict and of the exit status, as in `diff`
    #[arg(
        long = "max-increase",
        value_name = "LIMIT",
        allow_hyphen_values = true
    )]
    limits: Vec<Limit>,
    #[command(flatten)]
    filter: LabelFilter,
    #[command(flatten)]
    choice: ResultChoice,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ExportFormat {
    /// One page that fetches nothing, with tables, flame graphs and lines of your source
    Html,
    /// A profile as trace JSON for Perfetto and chrome://tracing
    Chrome,
    /// A line for each stack, with its self count
    Folded,
    /// A flame graph
    Svg,
    /// A profile as .mm_profdata, for analyzeme and measureme's tools
    Measureme,
    /// Results by function, for callgrind_annotate and KCachegrind
    Callgrind,
    /// Results in Bencher Metric Format
    Bencher,
    /// Results for github-action-benchmark's `customSmallerIsBetter`
    GithubBenchmark,
}

impl ExportFormat {
    fn check_events(self, chosen: usize) -> anyhow::Result<()> {
        ensure!(
            chosen < 2 || matches!(self, Self::Bencher | Self::GithubBenchmark),
            "the format `{}` holds one event, and --event names {chosen}",
            self.name()
        );
        Ok(())
    }

    fn name(self) -> String {
        let value = self.to_possible_value();
        value.map_or_else(String::new, |it| it.get_name().to_owned())
    }
}

pub fn run(arguments: ExportArguments) -> anyhow::Result<ExitCode> {
    let ExportArguments {
        files,
        format,
        baseline,
        ..
    } = &arguments;
    let file = &files[0];
    ensure!(
        files.len() == 1 || (*format == ExportFormat::Html && baseline.is_none()),
        "several files give a history, which needs the format `html` and no --baseline"
    );
    let given = Vec::from_iter(files.iter().chain(baseline));
    let inside = given.iter().flat_map(|it| content::in_folder(it)).flatten();
    let inside = Vec::from_iter(inside);
    let inputs = Vec::from_iter(given.into_iter().chain(&inside).map(PathBuf::as_path));
    let destination = Destination::of(&arguments.output, &inputs)?;
    let is_stdout = matches!(destination, Destination::Stdout);
    ensure!(
        !(*format == ExportFormat::Measureme && is_stdout && io::stdout().is_terminal()),
        "measureme's format is binary, and would garble the terminal; add `-o NAME.mm_profdata`"
    );
    ensure!(
        baseline.is_none()
            || matches!(
                format,
                ExportFormat::Html | ExportFormat::Folded | ExportFormat::Svg
            ),
        "--baseline is for the formats `html`, `svg` and `folded`"
    );
    ensure!(
        arguments.limits.is_empty() || *format == ExportFormat::Html,
        "--max-increase is for the format `html`"
    );
    ensure!(
        inputs.iter().filter(|it| is_stdin(it)).count() < 2,
        "only one of the two files can be standard input"
    );
    if *format == ExportFormat::Html {
        let request = html::PageRequest {
            events: &arguments.events,
            limits: &arguments.limits,
            choice: &arguments.choice,
            filter: &arguments.filter,
        };
        let write = |page: Page| destination.write(|out| Ok(page.write(out)?));
        return match baseline {
            Some(old) => request.compare([old, file], write),
            None => request.show(files, write),
        };
    }
    match content::open(file)? {
        Content::Profile(profile) => export_profile(*profile, &arguments, &destination)?,
        Content::Results(results) => export_results(results, &arguments, &destination)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn export_results(
    mut all: Vec<Summary>,
    arguments: &ExportArguments,
    destination: &Destination,
) -> anyhow::Result<()> {
    let (file, format, choice) = (&arguments.files[0], &arguments.format, &arguments.choice);
    arguments.filter.refuse_for_results(file)?;
    format.check_events(choose_events(file, &mut all, &arguments.events)?.len())?;
    let results = Results::choose(file, &all, choice)?;
    let stacks = || {
        let Some(path) = &arguments.baseline else {
            return function_stacks::of(&results, None, arguments.max_depth);
        };
        let Content::Results(mut old) = content::open(path)? else {
            bail!("the baseline {path:?} is a profile, and {file:?} holds saved results");
        };
        choose_events(path, &mut old, &arguments.events)?;
        let baseline = Results::choose(path, &old, choice)?;
        function_stacks::of(&results, Some(&baseline), arguments.max_depth)
    };
    destination.write(|out| match format {
        ExportFormat::Folded => stacks()?.0.write_folded(out),
        ExportFormat::Svg => {
            stacks().and_then(|(stacks, caption)| flame::write(&stacks, &caption, out))
        }
        ExportFormat::Callgrind => callgrind::write(&results, out),
        ExportFormat::Bencher => services::write_bencher(&results, out),
        ExportFormat::GithubBenchmark => services::write_github(&results, out),
        ExportFormat::Html => unreachable!("a page has its own way"),
        ExportFormat::Chrome | ExportFormat::Measureme => bail!(
            "{file:?} holds saved results, and the format `{}` needs a profile",
            format.name()
        ),
    })
}

fn export_profile(
    profile: Profile,
    arguments: &ExportArguments,
    destination: &Destination,
) -> anyhow::Result<()> {
    let (file, format, max_depth) = (&arguments.files[0], &arguments.format, &arguments.max_depth);
    arguments.choice.benchmarks.refuse_for_profile(file)?;
    let events = source::chosen_events(file, &profile, &arguments.events)?;
    format.check_events(events.len())?;
    let filter = &arguments.filter;
    // A hit has no width, so stacks leave it out.
    let profile = match format {
        ExportFormat::Chrome | ExportFormat::Measureme => profile.with_hits(),
        _ => profile,
    };
    let mut source = ProfileExport::new(file, profile, events.first().map(String::as_str))?;
    let mut baseline = (arguments.baseline.as_deref())
        .map(|path| open_baseline(path, &source))
        .transpose()?;
    for source in baseline.iter_mut().chain([&mut source]) {
        filter.apply(&mut source.profile);
    }
    let written = destination.write(|out| {
        match format {
            ExportFormat::Chrome => chrome::write(&mut source, out)?,
            ExportFormat::Measureme => measureme::write(&mut source, out)?,
            ExportFormat::Folded | ExportFormat::Svg => {
                let stacks = span_stacks::of(&mut source, baseline.as_mut(), *max_depth)?;
                filter.check_matched()?;
                if *format == ExportFormat::Folded {
                    return stacks.write_folded(out);
                }
                let mut caption = span_stacks::caption(&stacks, &source, baseline.as_ref())?;
                caption
                    .remarks
                    .extend(filter.is_given().then(|| "only some labels".to_owned()));
                flame::write(&stacks, &caption, out)?;
            }
            ExportFormat::Html => unreachable!("a page has its own way"),
            ExportFormat::Callgrind | ExportFormat::Bencher | ExportFormat::GithubBenchmark => {
                bail!(
                    "{file:?} is a profile, and the format `{}` needs saved results",
                    format.name()
                )
            }
        }
        filter.check_matched()
    });
    // Lost spans may be why there was nothing to write.
    source.print_notes();
    baseline.iter().for_each(ProfileExport::print_notes);
    written?;
    if filter.is_given() && *format == ExportFormat::Measureme {
        output::note(
            "in this format, a span's self count includes the spans that --label left out of it",
        );
    }
    let extension = ::measureme::file_header::FILE_EXTENSION;
    let has_extension = arguments.output.extension() == Some(extension.as_ref());
    if *format == ExportFormat::Measureme
        && matches!(destination, Destination::File(_))
        && !has_extension
    {
        output::note(format_args!(
            "measureme's tools open only files whose names end in .{extension}"
        ));
    }
    Ok(())
}

/// Follows the same event as `new`.
fn open_baseline(path: &Path, new: &ProfileExport) -> anyhow::Result<ProfileExport> {
    let Content::Profile(old) = content::open(path)? else {
        bail!(
            "the baseline {path:?} holds saved results, and {:?} is a profile",
            new.path
        );
    };
    let origin = |path: &Path, profile| Provenance::of_profile(path.display().to_string(), profile);
    let (ours, theirs) = (origin(&new.path, &new.profile), origin(path, &old));
    let name = new.event().name();
    let events = theirs.shared_events(&ours, &[name.to_owned()])?;
    theirs
        .mismatches(&ours, &events)
        .iter()
        .for_each(output::warning);
    ProfileExport::new(path, *old, Some(name))
}
