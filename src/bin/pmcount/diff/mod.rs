//! `pmcount diff`: what changed between two profiles or two sets of saved results.

mod breakdown;
mod comparison;
mod document;
mod functions;
mod gate;
pub mod history;
mod input;
mod json;
mod limit;
mod machines;
mod page;
mod row;
mod rules;
mod scope;
mod source;
mod spans;
mod unattributed;
mod verdict;
mod view;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;

use crate::shared::annotation::Annotator;
use crate::shared::attribution::NOT_IN_PROFILES;
use crate::shared::benchmark_filter::BenchmarkFilter;
use crate::shared::destination::Destination;
use crate::shared::document::Element;
use crate::shared::label_filter::LabelFilter;
use crate::shared::page::Page;
use crate::shared::printer::Medium;
use crate::shared::reading::is_stdin;
use crate::shared::source::{Content, open_first};
use crate::shared::{function_table, output, saving};
use comparison::Comparison;
pub use functions::largest_changes;
pub use gate::Gate;
use input::{Input, InputKind, SpanChoice};
pub use limit::Limit;
use row::Decision;
use view::View;

/// A comment on a pull request has a size limit.
const MARKDOWN_ROWS: usize = 50;
const MARKDOWN_TABLES: usize = 10;

/// Compare two profiles, or two files of saved benchmark or repeat results
#[derive(clap::Args)]
#[command(
    after_help = "With --max-increase, the exit status is 3 if a limit is exceeded, and 1 if \
                  missing counts or failed work leave that open."
)]
pub struct DiffArguments {
    /// The baseline. A folder stands for its profiles, which are added up, or else its `.json` results
    old: PathBuf,
    /// The file to compare with it. Either can be `-`, for standard input
    new: PathBuf,
    #[command(flatten)]
    options: DiffOptions,
    /// Compare each argument of a profile's labels apart, under the name `label(argument)`
    #[arg(long)]
    by_argument: bool,
    #[command(flatten)]
    filter: LabelFilter,
    #[command(flatten)]
    benchmarks: BenchmarkFilter,
}

/// What `diff` shares with `bench --base`.
#[derive(clap::Args)]
pub struct DiffOptions {
    #[command(flatten)]
    pub gate: Gate,
    /// Show the change in each function, for the results of translated events
    #[arg(long)]
    by_function: bool,
    /// Like --by-function, and show your source with the change in each line
    #[arg(long)]
    lines: bool,
    /// Show the N largest changes in each table, and all that fail the gate [default: all results
    /// and 50 functions, or 50 and 20 in Markdown]
    #[arg(long, value_name = "N", conflicts_with = "json")]
    top: Option<usize>,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print a versioned JSON object
    #[arg(long)]
    json: bool,
    /// Also write a page with tables, flame graphs and lines of your source
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// A folder of the project whose source is shown.
    #[arg(skip = PathBuf::from("."))]
    pub project: PathBuf,
}

impl DiffOptions {
    /// Whether any option asks for more than a plain table.
    #[cfg(has_translator)]
    pub fn needs_comparison(&self) -> bool {
        let shows_more = self.by_function || self.lines || self.top.is_some() || self.json;
        self.gate.has_limits() || self.gate.is_strict || shows_more
    }

    /// Finds out whether the page can be written, and would replace none of the other files.
    pub fn check_html(&self, others: &[&Path]) -> anyhow::Result<()> {
        let Some(path) = &self.html else {
            return Ok(());
        };
        anyhow::ensure!(
            matches!(Destination::of(path, others)?, Destination::File(_)),
            "--html needs a file, since standard output has the tables"
        );
        saving::check(path).with_context(|| format!("cannot write {path:?}"))
    }

    /// With `--html`, saves a page of results that have nothing to be compared with.
    #[cfg(has_translator)]
    pub fn save_page_of(
        &self,
        title: &str,
        results: &[pmcount::bench::Summary],
    ) -> anyhow::Result<()> {
        let page =
            || crate::report::results::page::of(title, results, &Annotator::new(&self.project));
        self.html.as_ref().map_or(Ok(()), |path| page()?.save(path))
    }

    pub fn medium(&self) -> Medium {
        Medium::new(self.markdown)
    }

    fn view(&self, medium: Medium) -> View {
        let (rows, tables) = match medium {
            Medium::Markdown => (MARKDOWN_ROWS, MARKDOWN_TABLES),
            Medium::Terminal => (usize::MAX, usize::MAX),
        };
        View {
            rows: self.top.unwrap_or(rows),
            functions: self.top.unwrap_or(function_table::usual_rows(medium)),
            tables: self.top.unwrap_or(0).max(tables),
            by_function: self.by_function || self.lines,
            has_lines: self.lines,
        }
    }
}

pub fn run(arguments: DiffArguments) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        !(is_stdin(&arguments.old) && is_stdin(&arguments.new)),
        "only one of the two files can be `-`, which is standard input"
    );
    let paths = [&arguments.old, &arguments.new].map(PathBuf::as_path);
    arguments.options.check_html(&paths)?;
    let reading = SpanChoice {
        by_argument: arguments.by_argument,
        filter: &arguments.filter,
        wants_tree: arguments.options.html.is_some(),
    };
    let mut files = [
        (paths[0], open_first(paths[0])?),
        (paths[1], open_first(paths[1])?),
    ];
    arguments.benchmarks.apply_to_files(&mut files)?;
    let inputs = Input::pair_of(files, &reading, &arguments.options.gate)?;
    compare(inputs, &arguments.options)
}

/// Gives the page of two files to `write`, and returns the gate's exit status.
pub fn write_page(
    files: [(&Path, Content); 2],
    filter: &LabelFilter,
    gate: &Gate,
    write: impl FnOnce(Page) -> anyhow::Result<()>,
) -> anyhow::Result<ExitCode> {
    let reading = SpanChoice {
        by_argument: false,
        filter,
        wants_tree: true,
    };
    let [old, new] = Input::pair_of(files, &reading, gate)?;
    let (comparison, annotator) = (
        Comparison::of(&old, &new, gate)?,
        Annotator::new(".".as_ref()),
    );
    write(page::of(&comparison, &annotator)?)?;
    conclude(&comparison, &annotator)
}

/// Compares old results with new ones. Each set has a title, in place of a file's name.
#[cfg(has_translator)]
pub fn compare_results(
    sets: [(String, Vec<pmcount::bench::Summary>); 2],
    options: &DiffOptions,
) -> anyhow::Result<ExitCode> {
    compare(Input::pair_of_results(sets, &options.gate)?, options)
}

fn compare([old, new]: [Input; 2], options: &DiffOptions) -> anyhow::Result<ExitCode> {
    let medium = options.medium();
    let view = options.view(medium);
    let mut comparison = Comparison::of(&old, &new, &options.gate)?;
    anyhow::ensure!(
        !(view.by_function && old.kind == InputKind::Profile),
        "--by-function and --lines need saved results: {NOT_IN_PROFILES}"
    );
    unattributed::explain(&mut comparison, &view);
    let annotator = Annotator::new(&options.project);
    if options.json {
        json::print(&comparison, &view, &annotator)?;
    } else {
        let mut document = document::of(&comparison, &view, medium, &annotator);
        let warnings = [comparison.warnings.clone(), annotator.warnings()].concat();
        document.add(Element::Remarks("Warnings", warnings));
        document.add(Element::Remarks("Notes", comparison.notes.clone()));
        medium.print(&document)?;
    }
    if let Some(path) = &options.html {
        page::of(&comparison, &annotator)?.save(path)?;
    }
    conclude(&comparison, &annotator)
}

/// Prints the notes and the warnings, and returns the gate's exit status.
fn conclude(comparison: &Comparison<'_>, annotator: &Annotator) -> anyhow::Result<ExitCode> {
    comparison.notes.iter().for_each(output::note);
    comparison.warnings.iter().for_each(output::warning);
    annotator.warnings().iter().for_each(output::warning);
    match (comparison.outcome(), verdict::breaches(comparison)) {
        (None | Some(Decision::Passed), _) => Ok(ExitCode::SUCCESS),
        (Some(Decision::Exceeded), _) => Ok(ExitCode::from(output::LIMIT_EXCEEDED)),
        (Some(Decision::Undecided), Some(breaches)) => {
            anyhow::bail!("{breaches}, which --strict does not allow")
        }
        (Some(Decision::Undecided), None) => anyhow::bail!(
            "the limit cannot be checked, for the reasons above; measure again, or if an event \
             was not counted, choose others with --event"
        ),
    }
}
