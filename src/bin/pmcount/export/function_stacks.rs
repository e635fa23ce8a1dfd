//! The stacks of saved results: their call paths or, with no call tree, a frame for each function.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use anyhow::{Context, ensure};
use num_traits::ToPrimitive;
use pmcount::__program::machine_differences;
use pmcount::functions::Functions;

use super::flame::Caption;
use super::results::{ExportedCount, Results};
use super::stacks::{ROOT, StackCounts, Stacks};
use crate::shared::attribution::Attributed;
use crate::shared::{number, output};

/// A result, with the one that it is compared with.
struct PairedResult<'a> {
    entry: &'a ExportedCount<'a>,
    functions: &'a Functions,
    baseline: Option<Attributed<'a>>,
}

pub fn of(
    results: &Results<'_>,
    baseline: Option<&Results<'_>>,
    max_depth: NonZeroUsize,
) -> anyhow::Result<(Stacks, Caption)> {
    let parts = parts_of(results, baseline)?;
    let mut builder = StackBuilder {
        stacks: Stacks::new(max_depth, baseline.is_some()),
        labels: HashMap::new(),
    };
    for part in &parts {
        let top = match parts.len() {
            1 => ROOT,
            _ => builder.enter(ROOT, &part.entry.name),
        };
        builder.add_part(top, part)?;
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
            functions,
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
    if parts.iter().any(|it| it.functions.iterations() > 1) {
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

struct StackBuilder<'a> {
    stacks: Stacks,
    labels: HashMap<&'a str, usize>,
}

impl<'a> StackBuilder<'a> {
    fn label(&mut self, name: &'a str) -> usize {
        let next = self.labels.len();
        *self.labels.entry(name).or_insert(next)
    }

    fn enter(&mut self, parent: usize, name: &'a str) -> usize {
        let label = self.label(name);
        self.stacks.enter(parent, label, name, 1)
    }

    fn add_part(&mut self, top: usize, part: &PairedResult<'a>) -> anyhow::Result<()> {
        // A tree beside a flat list would show every count as having moved.
        let mut both = part
            .baseline
            .iter()
            .map(|it| it.functions)
            .chain([part.functions]);
        let by_path = both.all(|it| it.call_paths().is_some());
        let iterations = number::whole(part.functions.iterations());
        for (node, count) in self.place(top, part.functions, by_path) {
            let mean = (number::whole(count) / &iterations).round().to_u64();
            self.stacks
                .add(node, StackCounts::of(mean.unwrap_or(count)))?;
        }
        let Some(old) = &part.baseline else {
            return Ok(());
        };
        // The baseline is scaled to as much work.
        let operations = number::whole(part.entry.summary.operations().unwrap_or(1));
        for (node, count) in self.place(top, old.functions, by_path) {
            let scaled = (old.per_operation(count) * &operations).round().to_u64();
            let baseline =
                scaled.context("a count of the baseline is past 2^64 for as much work")?;
            self.stacks.add(node, StackCounts { count: 0, baseline })?;
        }
        Ok(())
    }

    /// The node and the count of each path, or of each function.
    fn place(&mut self, top: usize, functions: &'a Functions, by_path: bool) -> Vec<(usize, u64)> {
        let all = functions.all();
        let Some(paths) = functions.call_paths().filter(|_| by_path) else {
            return Vec::from_iter(
                all.iter()
                    .map(|it| (self.enter(top, it.name()), it.count())),
            );
        };
        let labels = Vec::from_iter(all.iter().map(|it| self.label(it.name())));
        let mut placed: Vec<(usize, u64)> = Vec::with_capacity(paths.len());
        for path in paths {
            let (parent, at) = (
                path.caller().map_or(top, |it| placed[it].0),
                path.function(),
            );
            placed.push((
                self.stacks.enter(parent, labels[at], all[at].name(), 1),
                path.count(),
            ));
        }
        placed
    }
}
