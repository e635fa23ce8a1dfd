//! From outcomes to results, messages and an exit status.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use pmcount::__program::{Origin, counted, matches, uncounted_benchmark, with_origin};
use pmcount::Event;
use pmcount::bench::Summary;

use super::problem::ProblemKind;
use super::selection::{Id, Selection};
use super::session::BenchResult;
use super::tool::quote;
use crate::diff;
use crate::shared::{output, saving};

/// Tells of each problem, and gives it a result that passes no gate. `place` says which commit it is in.
pub fn results_of(
    outcomes: &[BenchResult],
    events: &[Event],
    origin: &Origin,
    place: &str,
) -> Vec<Summary> {
    let result_of = |BenchResult { id, result }: &BenchResult| {
        let problem = match result {
            Ok(summary) => return Some(summary.clone()),
            Err(problem) => problem,
        };
        let (subject, reason) = (
            format!("`{}` ({}){place}", id.name(), id.place()),
            &problem.reason,
        );
        match problem.kind {
            ProblemKind::Empty => {
                output::note(format_args!("left out {subject}: {reason}"));
                return None;
            }
            ProblemKind::Uncountable => output::warning(format_args!(
                "cannot count {subject}: {reason}; `--skip '{}'` leaves it out",
                id.name()
            )),
            ProblemKind::Failed | ProblemKind::TimedOut => {
                output::error(&anyhow::anyhow!("{subject} failed: {reason}"))
            }
        }
        quote(problem.output.iter().map(String::as_str));
        Some(uncounted_benchmark(
            [&id.package, &id.target, &id.name()],
            events,
            reason,
        ))
    };
    let results = outcomes.iter().filter_map(result_of);
    results.map(|it| with_origin(it, origin)).collect()
}

/// A benchmark that failed fails the run, with or without a gate.
pub fn of_counting(outcomes: &[BenchResult]) -> anyhow::Result<ExitCode> {
    let problems = Vec::from_iter(outcomes.iter().filter_map(|it| it.result.as_ref().err()));
    let failed = problems.iter().filter(|it| it.kind.is_failure()).count();
    ensure!(
        failed == 0,
        "{} failed",
        counted(failed as u64, "benchmark")
    );
    ensure!(
        problems.is_empty() || problems.len() < outcomes.len(),
        "no benchmark could be counted"
    );
    Ok(ExitCode::SUCCESS)
}

/// `listed` has all benchmarks of the working tree, and `outcomes` those that were selected.
pub fn of_comparing(
    sets: [(String, Vec<Summary>); 2],
    outcomes: &[BenchResult],
    listed: &[Id],
    selection: &Selection,
    options: &mut diff::DiffOptions,
) -> anyhow::Result<ExitCode> {
    let [(base, old), (title, new)] = &sets;
    if old.is_empty() || new.is_empty() {
        options.save_page_of(title, new)?;
        ensure!(
            !new.is_empty() || selection.partition.is_some(),
            "no benchmark could be counted"
        );
        ensure!(
            selection.partition.is_some(),
            "{base} has none of these benchmarks"
        );
        let [old, new] = [old, new].map(|it| counted(it.len() as u64, "benchmark"));
        output::warning(format_args!(
            "nothing to compare: this share has {new}, and {old} in {base}"
        ));
        let has_gap = sets
            .iter()
            .flat_map(|it| &it.1)
            .any(|it| it.unfinished().is_some());
        ensure!(
            !has_gap || !options.gate.has_limits(),
            "the limit cannot be checked"
        );
        ensure!(
            !options.gate.is_strict || sets[0].1.is_empty(),
            "benchmarks have vanished, which --strict does not allow"
        );
        return of_counting(outcomes);
    }
    drop_limits_of_others(options, outcomes, listed);
    match diff::compare_results(sets, options)? {
        ExitCode::SUCCESS => of_counting(outcomes),
        exceeded => Ok(exceeded),
    }
}

/// `diff` refuses a limit that matches nothing, but one command line must serve every share.
pub fn drop_limits_of_others(
    options: &mut diff::DiffOptions,
    outcomes: &[BenchResult],
    listed: &[Id],
) {
    options.gate.limits.retain(|limit| {
        let covers = |id: &Id| {
            let scope = limit.scope.as_deref().unwrap_or("*");
            let patterns = [
                scope,
                scope.rsplit_once('@').map_or(scope, |it| it.0.trim()),
            ];
            let names = id.spellings();
            (patterns.iter()).any(|pattern| names.iter().any(|name| matches(pattern, name)))
        };
        outcomes.iter().any(|it| covers(&it.id)) || !listed.iter().any(covers)
    });
}

pub fn save(file: &Path, results: &[Summary]) -> anyhow::Result<()> {
    saving::replace(file, |out| output::write_json(out, &results))
        .with_context(|| format!("cannot write {file:?}"))
}
