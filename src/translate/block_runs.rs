//! How often each block of a fragment ran, although only some of them have a counter.
//!
//! Blocks meet at *junctions*, and control leaves a junction as often as it arrives there. The blocks
//! with no counter form a tree over the junctions. So at a leaf of that tree all blocks but one are
//! known, and the last follows from the others.

use std::ops::Range;

use arrayvec::ArrayVec;

use super::limits::MAX_BLOCKS;

pub(super) const JUNCTIONS: usize = 1 + 2 * MAX_BLOCKS;
/// Stands for all the code outside the fragment.
pub(super) const OUTSIDE: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CountedBlock {
    pub(super) start: u8,
    pub(super) end: u8,
    /// `None` for a block of the tree.
    pub(super) counter: Option<u32>,
    /// For a block of the tree: whether its start, and not its end, is further from the outside.
    pub(super) starts_at_leaf: bool,
    pub(super) first_origin: u16,
    pub(super) length: u16,
}

impl CountedBlock {
    /// The positions of its instructions among the fragment's origins.
    pub fn origins(&self) -> Range<usize> {
        self.first_origin.into()..(self.first_origin + self.length).into()
    }
}

/// Puts each block after those that its number of runs follows from.
pub(super) fn order_for_solving(blocks: &mut ArrayVec<CountedBlock, MAX_BLOCKS>) {
    let mut is_reached = [false; JUNCTIONS];
    is_reached[OUTSIDE] = true;
    // The tree is walked from the outside, and its blocks fill the list from the back.
    for place in (0..blocks.len()).rev() {
        let extends_tree = |block: &CountedBlock| {
            block.counter.is_none()
                && is_reached[usize::from(block.start)] != is_reached[usize::from(block.end)]
        };
        let Some(next) = blocks[..=place].iter().rposition(extends_tree) else {
            return;
        };
        blocks.swap(next, place);
        let block = &mut blocks[place];
        block.starts_at_leaf = is_reached[usize::from(block.end)];
        is_reached[usize::from(block.start)] = true;
        is_reached[usize::from(block.end)] = true;
    }
}

/// Each block of one fragment with its runs. They are exact while no thread is inside the fragment.
pub(crate) fn solve(
    blocks: &[CountedBlock],
    counter: impl Fn(u32) -> u64,
) -> impl Iterator<Item = (&CountedBlock, u64)> {
    let mut arrivals_less_departures = [0_i64; JUNCTIONS];
    blocks.iter().map(move |block| {
        let (start, end) = (usize::from(block.start), usize::from(block.end));
        let runs = match block.counter {
            Some(index) => counter(index).cast_signed(),
            None if block.starts_at_leaf => arrivals_less_departures[start],
            None => arrivals_less_departures[end].wrapping_neg(),
        };
        arrivals_less_departures[start] = arrivals_less_departures[start].wrapping_sub(runs);
        arrivals_less_departures[end] = arrivals_less_departures[end].wrapping_add(runs);
        (block, runs.max(0).cast_unsigned())
    })
}
