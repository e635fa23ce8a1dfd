//! The instructions and the calls of each path through the call graph.

use super::sign::Sign;
use crate::sys::translate::engine::memory::address_map::AddressMap;
use crate::sys::translate::engine::memory::mapped::MappedVec;
use crate::sys::translate::types::{MAX_CALL_PATHS, TracedPath};
use crate::translate::boundaries::Boundaries;

/// A path's position in the tree, counted from 1.
#[derive(Clone, Copy)]
pub(crate) struct Node(u32);

impl Node {
    /// The caller of the outermost functions.
    pub const ROOT: Self = Self(0);
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Weights {
    pub instructions: u64,
    pub calls: u64,
}

pub(crate) struct CallTree {
    pub boundaries: Boundaries,
    /// A key is the caller's node in its upper half, and the function's number in the lower.
    nodes: AddressMap<Weights>,
}

impl CallTree {
    pub fn new(boundaries: Boundaries) -> Self {
        Self {
            boundaries,
            nodes: AddressMap::default(),
        }
    }

    /// `None` if the tree cannot grow.
    #[inline]
    pub fn callee(&mut self, caller: Node, function: u32) -> Option<Node> {
        let key = u64::from(caller.0) << 32 | u64::from(function);
        let position = self.nodes.position_or_insert(key, Weights::default());
        let position = position.ok().filter(|it| *it < MAX_CALL_PATHS)?;
        Some(Node(position as u32 + 1))
    }

    /// The root has none.
    #[inline]
    pub fn weights(&mut self, node: Node) -> Option<&mut Weights> {
        Some(self.nodes.value_at(node.0.checked_sub(1)? as usize))
    }

    /// `None` if the tree cannot grow, or the two number their functions differently.
    pub fn combined(mut self, sign: Sign, other: &Self) -> Option<Self> {
        if self.boundaries != other.boundaries {
            return None;
        }
        let mut counterparts = MappedVec::default();
        counterparts.push(Node::ROOT).ok()?;
        for (key, theirs) in other.nodes.entries() {
            let node = self.callee(counterparts[(key >> 32) as usize], *key as u32)?;
            counterparts.push(node).ok()?;
            let ours = self.weights(node)?;
            ours.instructions = ours.instructions.wrapping_add(sign.of(theirs.instructions));
            ours.calls = ours.calls.wrapping_add(sign.of(theirs.calls));
        }
        Some(self)
    }

    pub fn paths(&self) -> impl Iterator<Item = TracedPath> {
        self.nodes
            .entries()
            .iter()
            .map(|(key, weights)| TracedPath {
                caller: ((key >> 32) as usize).checked_sub(1),
                address: self.boundaries.extent(*key as u32).start,
                instructions: weights.instructions.cast_signed().max(0).cast_unsigned(),
                calls: weights.calls,
            })
    }
}
