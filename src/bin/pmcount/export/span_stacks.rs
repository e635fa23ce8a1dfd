//! The stacks of the profile being exported, and their caption.

use std::num::NonZeroUsize;

use anyhow::{Context, ensure};

use super::flame::Caption;
use super::source::ProfileExport;
use crate::report::profile::stacks;
use crate::shared::output;
use crate::shared::stacks::Stacks;

pub fn of(
    source: &mut ProfileExport,
    mut baseline: Option<&mut ProfileExport>,
    max_depth: NonZeroUsize,
) -> anyhow::Result<Stacks> {
    let new = source.call_tree()?;
    let old = (baseline.as_deref_mut()).map(|it| anyhow::Ok((it.call_tree()?, it.event)));
    let old = old.transpose()?;
    let old = old.as_ref().map(|(tree, event)| (tree, *event));
    let stacks = stacks::of(old, (&new, source.event), max_depth)?;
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
