//! The stacks of a profile's spans, over all threads.

use std::num::NonZeroUsize;

use ahash::HashMap;
use anyhow::ensure;

use super::rows::{RowName, Rows};
use crate::shared::stacks::{ROOT, StackCounts, Stacks};

/// A call tree, and the position of one of its events.
pub type Tree<'a> = (&'a Rows, usize);

/// The stacks have yet to be added up.
pub fn of(old: Option<Tree<'_>>, new: Tree<'_>, max_depth: NonZeroUsize) -> anyhow::Result<Stacks> {
    let mut stacks = Stacks::new(max_depth, old.is_some());
    // The labels' numbers hold in both profiles.
    let mut by_text = HashMap::default();
    for (side, is_baseline) in [(Some(new), false), (old, true)] {
        let Some((tree, event)) = side else { continue };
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
            let own = tree.figures(index)[event].own.counted();
            ensure!(own < u64::MAX, "a stack's count adds up past 2^64");
            let (count, baseline) = if is_baseline { (0, own) } else { (own, 0) };
            stacks.add(nodes[index], StackCounts { count, baseline })?;
        }
    }
    Ok(stacks)
}
