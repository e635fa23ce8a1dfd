//! The instructions and the calls of each path through the call graph.

use crate::sys::translate::engine::pages::{PagedMap, PagedVec, Pages, try_entry, try_push};
use crate::sys::translate::types::{MAX_CALL_PATHS, TracedPath};
use crate::translate::boundaries::Boundaries;

/// Whether one record of executions is added to another, or taken off it.
#[derive(Clone, Copy)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

impl Sign {
    /// A number that has this effect in a wrapping addition.
    pub fn of(self, count: u64) -> u64 {
        match self {
            Self::Plus => count,
            Self::Minus => count.wrapping_neg(),
        }
    }
}

/// A path's position in the tree, counted from 1.
#[derive(Clone, Copy)]
pub(crate) struct Node(u32);

impl Node {
    /// The caller of the outermost functions.
    pub const ROOT: Self = Self(0);
}

/// A function, as it was reached from one path.
#[derive(Clone, Copy)]
pub(crate) struct TreePath {
    caller: Node,
    function: u32,
    pub instructions: u64,
    pub calls: u64,
}

pub(crate) struct CallTree {
    pub boundaries: Boundaries,
    paths: PagedVec<TreePath>,
    /// A key is the caller's node in its upper half, and the function's number in the lower.
    nodes: PagedMap<Node>,
}

impl CallTree {
    pub fn new(boundaries: Boundaries) -> Self {
        Self {
            boundaries,
            paths: PagedVec::new_in(Pages),
            nodes: PagedMap::default(),
        }
    }

    /// `None` if the tree cannot grow, and it must then be dropped.
    #[inline(always)]
    pub fn callee(&mut self, caller: Node, function: u32) -> Option<Node> {
        let key = u64::from(caller.0) << 32 | u64::from(function);
        let known = self.nodes.get(&key).copied();
        known.or_else(|| self.add(key, caller, function))
    }

    #[cold]
    fn add(&mut self, key: u64, caller: Node, function: u32) -> Option<Node> {
        let path = TreePath {
            caller,
            function,
            instructions: 0,
            calls: 0,
        };
        (self.paths.len() < MAX_CALL_PATHS).then(|| try_push(&mut self.paths, path).ok())??;
        try_entry(&mut self.nodes, key, Node(self.paths.len() as u32))
            .ok()
            .copied()
    }

    /// The root has none.
    #[inline]
    pub fn path(&mut self, node: Node) -> Option<&mut TreePath> {
        self.paths.get_mut(node.0.checked_sub(1)? as usize)
    }

    /// `None` if the tree cannot grow, or the two number their functions differently.
    pub fn combined(mut self, sign: Sign, other: &Self) -> Option<Self> {
        if self.boundaries != other.boundaries {
            return None;
        }
        let mut counterparts = PagedVec::new_in(Pages);
        try_push(&mut counterparts, Node::ROOT).ok()?;
        for theirs in &other.paths {
            let node = self.callee(counterparts[theirs.caller.0 as usize], theirs.function)?;
            try_push(&mut counterparts, node).ok()?;
            let ours = self.path(node)?;
            ours.instructions = ours.instructions.wrapping_add(sign.of(theirs.instructions));
            ours.calls = ours.calls.wrapping_add(sign.of(theirs.calls));
        }
        Some(self)
    }

    pub fn paths(&self) -> impl Iterator<Item = TracedPath> {
        self.paths.iter().map(|path| TracedPath {
            caller: (path.caller.0 as usize).checked_sub(1),
            address: self.boundaries.extent(path.function).start,
            instructions: path.instructions.cast_signed().max(0).cast_unsigned(),
            calls: path.calls,
        })
    }
}
