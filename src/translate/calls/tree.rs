//! The instructions and the calls of each path through the call graph.

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;

use crate::translate::address_map::AddressMap;
use crate::translate::traced_path::{MAX_CALL_PATHS, TracedPath};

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
pub(super) struct Node(u32);

impl Node {
    /// The caller of the outermost functions.
    pub const ROOT: Self = Self(0);
}

/// A function, as it was reached from one path.
#[derive(Clone, Copy)]
pub(super) struct TreePath {
    caller: Node,
    function: u32,
    /// The path that it called last, and the one that its caller called after it the last time. Most calls
    /// come in the same order as before.
    latest_callee: Node,
    successor: Node,
    pub instructions: u64,
    pub calls: u64,
}

pub(crate) struct CallTree<A: Allocator> {
    paths: Vec<TreePath, A>,
    /// A key is the caller's node in its upper half, and the function's number in the lower.
    nodes: AddressMap<Node, A, 1>,
}

impl<A: Allocator + Default> Default for CallTree<A> {
    fn default() -> Self {
        Self {
            paths: Vec::new_in(A::default()),
            nodes: AddressMap::default(),
        }
    }
}

impl<A: Allocator + Default> CallTree<A> {
    /// `None` if the tree cannot grow, and it must then be dropped.
    #[inline(always)]
    pub(super) fn callee(&mut self, caller: Node, function: u32) -> Option<Node> {
        let latest = self.path(caller).map_or(Node::ROOT, |it| it.latest_callee);
        let expected = self.path(latest).map_or(Node::ROOT, |it| it.successor);
        let node = match self.path(expected) {
            Some(path) if path.function == function => expected,
            _ => self.unexpected_callee(caller, latest, function)?,
        };
        if let Some(path) = self.path(caller) {
            path.latest_callee = node;
        }
        Some(node)
    }

    #[inline(never)]
    fn unexpected_callee(&mut self, caller: Node, latest: Node, function: u32) -> Option<Node> {
        let key = u64::from(caller.0) << 32 | u64::from(function);
        let known = match self.path(latest) {
            Some(path) if path.function == function => Some(latest),
            _ => self.nodes.get(&key).copied(),
        };
        let node = known.or_else(|| self.add(key, caller, function))?;
        if let Some(path) = self.path(latest) {
            path.successor = node;
        }
        Some(node)
    }

    #[cold]
    fn add(&mut self, key: u64, caller: Node, function: u32) -> Option<Node> {
        let path = TreePath {
            caller,
            function,
            latest_callee: Node::ROOT,
            successor: Node::ROOT,
            instructions: 0,
            calls: 0,
        };
        (self.paths.len() < MAX_CALL_PATHS).then(|| self.paths.try_reserve(1).ok())??;
        self.nodes.try_reserve(1).ok()?;
        self.paths.push(path);
        Some(
            *self
                .nodes
                .entry(key)
                .or_insert(Node(self.paths.len() as u32)),
        )
    }

    /// The root has none.
    #[inline]
    pub(super) fn path(&mut self, node: Node) -> Option<&mut TreePath> {
        self.paths.get_mut((node.0 as usize).wrapping_sub(1))
    }

    /// `renumber` gives this tree's number for a function of the other. `None` if the tree cannot grow.
    pub fn combined(
        mut self,
        sign: Sign,
        other: &Self,
        mut renumber: impl FnMut(u32) -> u32,
    ) -> Option<Self> {
        let mut counterparts = Vec::new_in(A::default());
        counterparts.try_reserve(1 + other.paths.len()).ok()?;
        counterparts.push(Node::ROOT);
        for theirs in &other.paths {
            let node = self.callee(
                counterparts[theirs.caller.0 as usize],
                renumber(theirs.function),
            )?;
            counterparts.push(node);
            let ours = self.path(node)?;
            ours.instructions = ours.instructions.wrapping_add(sign.of(theirs.instructions));
            ours.calls = ours.calls.wrapping_add(sign.of(theirs.calls));
        }
        Some(self)
    }

    pub fn paths(&self) -> impl Iterator<Item = TracedPath> {
        self.paths.iter().map(|path| TracedPath {
            caller: (path.caller.0 as usize).checked_sub(1),
            function: path.function,
            instructions: path.instructions.cast_signed().max(0).cast_unsigned(),
            calls: path.calls,
        })
    }
}
