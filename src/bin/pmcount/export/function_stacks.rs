//! The stacks of the results being exported, and their caption.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use anyhow::{Context, ensure};
use pmcount::__program::machine_differences;

use super::flame::Caption;
use super::results::{ExportedCount, Results};
use crate::shared::attribution::Attributed;
use crate::shared::output;
use crate::shared::stacks::functions::FunctionStacks;
use crate::shared::stacks::{ROOT, Stacks};

/// A result, with the one that it is compared with.
struct PairedResult<'a> {
    entry: &'a ExportedCount<'a>,
    new: Attributed<'a>,
    baseline: Option<Attributed<'a>>,
}

pub fn of(
    results: &Results<'_>,
    baseline: Option<&Results<'_>>,
    max_depth: NonZeroUsize,
) -> anyhow::Result<(Stacks, Caption)> {
    let parts = parts_of(results, baseline)?;
    let mut builder = FunctionStacks::new(max_depth, baseline.is_some());
    for part in &parts {
        let top = match parts.len() {
            1 => ROOT,
            _ => builder.enter(ROOT, &part.entry.name),
        };
        builder.add(top, part.baseline.as_ref(), &part.new)?;
    }
    let stacks = (builder.stacks.added_up("call paths"))
        .with_context(|| format!("the counts of {:?} add up past 2^64", results.path))?;
    let caption = caption(results, &parts, &stacks);
    Ok((stacks, caption))
}

/// Pairs each result with its baseline, and fails if no result is left.
fn parts_of<'a>(
    results: &'a Results<'a>,
    baseline: Option<&'a Results<'a>>,
) -> anyhow::Result<Vec<PairedResult<'a>>> {
    let key = |entry: &'a ExportedCount<'a>| (entry.name.as_str(), entry.event.name());
    let olds = baseline.iter().flat_map(|it| &it.entries);
    let olds: HashMap<_, _> = olds.map(|old| (key(old), old)).collect();
    let (mut parts, mut differences) = (Vec::new(), Vec::new());
    for (entry, functions) in results.by_function()? {
        let old = olds.get(&key(entry));
        let part = PairedResult {
            entry,
            new: Attributed::new(entry.summary, functions),
            baseline: old.and_then(|old| Attributed::of(old.summary, old.event).ok()),
        };
        if baseline.is_some() && part.baseline.is_none() {
            entry.leave_out(
                &results.path,
                "the baseline has no counts by function for it",
            );
            continue;
        }
        differences.extend(
            old.iter()
                .flat_map(|old| machine_differences(old.summary, entry.summary)),
        );
        parts.push(part);
    }
    differences.sort();
    differences.dedup();
    for difference in differences {
        output::warning(format_args!("the machines differ in {difference}"));
    }
    ensure!(
        !parts.is_empty(),
        "{:?} and the baseline have no result with counts by function in common",
        results.path
    );
    Ok(parts)
}

fn caption(results: &Results<'_>, parts: &[PairedResult<'_>], stacks: &Stacks) -> Caption {
    let (event, total) = (parts[0].entry.event.name(), stacks.total());
    let mut remarks = vec![format!("{} in all", output::grouped(total.count))];
    if stacks.has_baseline {
        remarks.push(format!(
            "{} in the baseline",
            output::grouped(total.baseline)
        ));
        remarks.push("red rose and blue fell".to_owned());
    }
    if parts.iter().any(|it| it.new.functions.iterations() > 1) {
        remarks.push("the counts are means of an iteration, rounded".to_owned());
    }
    Caption {
        path: results.path.clone(),
        subject: match parts {
            [only] => format!("{event} of {}", only.entry.name),
            _ => event.to_owned(),
        },
        remarks,
        unit: event.to_owned(),
        frame_kind: "Function:",
    }
}
