//! Deciding how much each block adds to the totals, so that many add nothing.
//!
//! At any point of a fragment, some instructions have run and are not yet in the totals: the
//! *pending* amount, which may be negative. It is a constant for each point. It must be equal at
//! both ends of a branch, and 0 wherever the fragment can be entered or left. Within those rules,
//! a block whose end is still free to have any pending amount needs no addition. This is Knuth and
//! Stevenson's placement of counters: the blocks that add nothing form a spanning tree.

use std::cmp::Reverse;
use std::ops::{Add, Sub};

use arrayvec::ArrayVec;

use super::block_runs::{JUNCTIONS as POINTS, OUTSIDE};
use super::copying::Place;
use super::discovery::{Block, Graph};
use super::instruction::Flow;
use super::limits::MAX_BLOCKS;
use super::program::Trust;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Amount {
    pub instructions: i32,
    pub branches: i32,
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            instructions: self.instructions + other.instructions,
            branches: self.branches + other.branches,
        }
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            instructions: self.instructions - other.instructions,
            branches: self.branches - other.branches,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Increment {
    pub amount: Amount,
    pub place: Place,
    /// The junctions at the block's start and at its end: the points that branches tie together.
    pub junctions: [u8; 2],
    /// Whether it is a block of the spanning tree.
    pub is_in_tree: bool,
}

impl Increment {
    /// Whether other fragments may branch to the block.
    pub fn is_entry(&self) -> bool {
        usize::from(self.junctions[0]) == OUTSIDE
    }
}

/// One for each block of the graph.
pub(super) fn plan(graph: &Graph) -> ArrayVec<Increment, MAX_BLOCKS> {
    let mut points = Points::new();
    for (at, block) in graph.blocks.iter().enumerate() {
        // A callee may read the totals, a system call may end the thread, and a checked block may
        // turn out to be stale.
        let stays_inside = graph.trust == Trust::Fixed
            && matches!(
                graph.flow(block),
                Flow::Next | Flow::Jump(_) | Flow::JumpIf { .. } | Flow::JumpOnRcx(_)
            );
        if !stays_inside {
            points.tie(end_of(at), OUTSIDE, Amount::default());
        }
        if block.start == graph.entry || graph.trust == Trust::Checked {
            points.tie(start_of(at), OUTSIDE, Amount::default());
        }
        for target in graph.successors(block).into_iter().flatten() {
            let target = graph.block_at(target).map_or(OUTSIDE, start_of);
            points.tie(end_of(at), target, Amount::default());
        }
    }

    let junctions: ArrayVec<_, MAX_BLOCKS> = (0..graph.blocks.len())
        .map(|at| [start_of(at), end_of(at)].map(|point| points.find(point).0 as u8))
        .collect();

    let places: ArrayVec<_, MAX_BLOCKS> = graph
        .blocks
        .iter()
        .map(|block| Place::cheapest(graph.instructions(block)))
        .collect();
    let depths = loop_depths(graph);
    let mut dearest_first: ArrayVec<usize, MAX_BLOCKS> = (0..graph.blocks.len()).collect();
    dearest_first.sort_unstable_by_key(|&at| (Reverse((depths[at], places[at].1)), at));
    let mut is_in_tree = [false; MAX_BLOCKS];
    for at in dearest_first {
        is_in_tree[at] = points.tie(start_of(at), end_of(at), length(graph, &graph.blocks[at]));
    }

    let increment = |(at, block)| {
        let (before, after) = (points.find(start_of(at)).1, points.find(end_of(at)).1);
        Increment {
            amount: before + length(graph, block) - after,
            place: places[at].0,
            junctions: junctions[at],
            is_in_tree: is_in_tree[at],
        }
    };
    graph.blocks.iter().enumerate().map(increment).collect()
}

fn length(graph: &Graph, block: &Block) -> Amount {
    Amount {
        instructions: graph.instructions(block).len() as i32,
        branches: (graph.flow(block) != Flow::Next).into(),
    }
}

/// How many backward branches span each block: a guess at how often it runs.
fn loop_depths(graph: &Graph) -> [u8; MAX_BLOCKS] {
    let mut depths = [0; MAX_BLOCKS];
    for (last, block) in graph.blocks.iter().enumerate() {
        if let Flow::JumpIf { target, .. } = graph.flow(block)
            && let Some(body) = graph
                .block_at(target)
                .and_then(|first| depths.get_mut(first..=last))
        {
            body.iter_mut().for_each(|depth| *depth += 1);
        }
    }
    depths
}

fn start_of(block: usize) -> usize {
    1 + 2 * block
}

fn end_of(block: usize) -> usize {
    2 + 2 * block
}

/// Sets of points whose pending amounts are tied to each other: a union-find with differences.
struct Points {
    parents: [usize; POINTS],
    above_parent: [Amount; POINTS],
}

impl Points {
    fn new() -> Self {
        Self {
            parents: std::array::from_fn(|point| point),
            above_parent: [Amount::default(); POINTS],
        }
    }

    /// The root of the point's set, and how much more is pending at the point than there.
    fn find(&self, mut point: usize) -> (usize, Amount) {
        let mut above = Amount::default();
        while self.parents[point] != point {
            above = above + self.above_parent[point];
            point = self.parents[point];
        }
        (point, above)
    }

    /// Makes `difference` more pending at `to` than at `from`. False if the two are tied already.
    fn tie(&mut self, from: usize, to: usize, difference: Amount) -> bool {
        let ((from_root, from_above), (to_root, to_above)) = (self.find(from), self.find(to));
        let between_roots = from_above + difference - to_above;
        // The lower root stays one, which keeps the paths to the outside short.
        let (child, parent, above) = match from_root.cmp(&to_root) {
            std::cmp::Ordering::Equal => return false,
            std::cmp::Ordering::Less => (to_root, from_root, between_roots),
            std::cmp::Ordering::Greater => (from_root, to_root, Amount::default() - between_roots),
        };
        (self.parents[child], self.above_parent[child]) = (parent, above);
        true
    }
}
