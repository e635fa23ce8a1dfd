//! The stacks of a profile's spans, over all threads.

use std::num::NonZeroUsize;

use ahash::HashMap;
use anyhow::{Context, ensure};

use super::flame::Caption;
use super::source::ProfileExport;
use super::stacks::{ROOT, StackCounts, Stacks};
use crate::report::profile::rows::RowName;
use crate::shared::output;

pub fn of(
    source: &mut ProfileExport,
    mut baseline: Option<&mut ProfileExport>,
    max_depth: NonZeroUsize,
) -> anyhow::Result<Stacks> {
    let mut stacks = Stacks::new(max_depth, baseline.is_some());
    // The labels' numbers hold in both profiles.
    let mut by_text = HashMap::default();
    for (source, is_baseline) in [(Some(&mut *source), false), (baseline.as_deref_mut(), true)] {
        let Some(source) = source else { continue };
        let tree = source.call_tree()?;
        // A long text can be in many rows, which share it.
        let (mut by_address, mut nodes) = (HashMap::default(), Vec::new());
        for index in 0..tree.len() {
            let row = tree.row(index);
            let RowName::Label(text) = &row.name else {
                unreachable!("a call tree has only labels");
            };
            let next = by_text.len() + 1;
            let label = *(by_address.entry(text.as_ptr()))
                .or_insert_with(|| *by_text.entry(text.clone()).or_insert(next));
            let parent = row.parent.map_or(ROOT, |parent| nodes[parent]);
            nodes.push(stacks.enter(parent, label, text, tree.calls(index).calls.max(1)));
            let own = tree.figures(index)[source.event].own.counted();
            ensure!(own < u64::MAX, "a stack's count adds up past 2^64");
            let (count, baseline) = if is_baseline { (0, own) } else { (own, 0) };
            stacks.add(nodes[index], StackCounts { count, baseline })?;
        }
    }
    stacks.added_up("spans").with_context(|| {
        let other = baseline.map_or_else(String::new, |it| format!(" or {:?}", it.path));
        format!("the counts of {:?}{other} add up past 2^64", source.path)
    })
}

pub fn caption(
    stacks: &Stacks,
    source: &ProfileExport,
    baseline: Option<&ProfileExport>,
) -> anyhow::Result<Caption> {
    let (path, event, total) = (&source.path, source.event(), stacks.total().count);
    ensure!(
        !stacks.is_empty(),
        "{path:?} has no spans, so there is no flame graph to draw"
    );
    ensure!(
        total > 0,
        "no span of {path:?} counted any `{}`, so there is no flame graph to draw",
        event.name()
    );
    let mut remarks = vec![format!("{} in all", output::quantity(total, event.unit()))];
    remarks.extend(source.shortfalls());
    if source.out_of_order > 0 {
        let spans = output::grouped(source.out_of_order);
        remarks.push(format!("spans that ended out of order: {spans}"));
    }
    if source.is_cut_short() {
        remarks.push("the profile is cut short".to_owned());
    }
    if let Some(old) = baseline {
        let before = output::quantity(stacks.total().baseline, event.unit());
        let is_short = old.is_cut_short() || old.shortfalls().next().is_some();
        let bound = if is_short { "at least " } else { "" };
        remarks.push(format!(
            "{bound}{before} in the baseline; red rose and blue fell"
        ));
    }
    Ok(Caption {
        path: path.clone(),
        subject: event.name().to_owned(),
        remarks,
        unit: source.unit_name().to_owned(),
        frame_kind: "Span:",
    })
}
