//! `pmcount diff`: what changed between two profiles or two sets of saved results.

mod breakdown;
mod checkouts;
mod comparison;
mod document;
mod functions;
mod gate;
mod input;
mod json;
mod limit;
mod machines;
mod row;
mod rules;
mod scope;
mod spans;
mod unattributed;
mod verdict;
mod view;

use std::path::PathBuf;
use std::process::ExitCode;

use crate::shared::attribution::NOT_IN_PROFILES;
use crate::shared::printer::Medium;
use crate::shared::reading::is_stdin;
use crate::shared::{function_table, output};
use comparison::Comparison;
pub use functions::largest_changes;
use gate::Gate;
use input::{Input, InputKind, ProfileOptions};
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
    /// The baseline. The `.json` results in a folder are taken together
    old: PathBuf,
    /// The file to compare with it. Either can be `-`, for standard input
    new: PathBuf,
    #[command(flatten)]
    options: DiffOptions,
    #[command(flatten)]
    reading: ProfileOptions,
}

/// What `diff` shares with `bench --base`.
#[derive(clap::Args)]
pub struct DiffOptions {
    #[command(flatten)]
    pub gate: Gate,
    /// Show the change in each function, for the results of translated events
    #[arg(long)]
    by_function: bool,
    /// Like --by-function, and show each function's source lines too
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
}

impl DiffOptions {
    /// Whether any option asks for more than a plain table.
    #[cfg(has_translator)]
    pub fn needs_comparison(&self) -> bool {
        let shows_more = self.by_function || self.lines || self.top.is_some() || self.json;
        self.gate.has_limits() || self.gate.is_strict || shows_more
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
    let inputs = Input::read_pair(paths, &arguments.reading, &arguments.options.gate)?;
    arguments.reading.filter.check_matched()?;
    compare(inputs, &arguments.options)
}

/// Compares old results with new ones. Each set has a title, in place of a file's name.
#[cfg(has_translator)]
pub fn compare_results(
    sets: [(String, Vec<pmcount::bench::Summary>); 2],
    options: &DiffOptions,
) -> anyhow::Result<ExitCode> {
    compare(Input::pair_of(sets, &options.gate)?, options)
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
    if options.json {
        json::print(&comparison, &view)?;
    } else {
        medium.print(&document::of(&comparison, &view, medium))?;
    }
    comparison.notes.iter().for_each(output::note);
    comparison.warnings.iter().for_each(output::warning);
    match (comparison.outcome(), verdict::breaches(&comparison)) {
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
