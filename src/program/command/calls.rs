//! The call paths of a command's threads.

use ahash::AHashMap;
use allocator_api2::alloc::Global;

use super::memory::Memory;
use crate::functions::FileOffset;
use crate::translate::arch::Transfer;
use crate::translate::calls::{CallStack, CallTree, Sign};
use crate::translate::layout::Data;
use crate::translate::traced_path::TracedPath;

/// A tree whose functions are known by where they start. All code that is in no file is one function.
pub(super) struct Calls {
    /// `None` once there have been too many paths.
    tree: Option<CallTree<Global>>,
    functions: FunctionNumbers,
}

#[derive(Default)]
struct FunctionNumbers {
    starts: Vec<Option<FileOffset>>,
    numbers: AHashMap<Option<FileOffset>, u32>,
}

/// The calls of the threads that have run in one cache.
pub(super) struct ThreadCalls {
    pub calls: Calls,
    stack: CallStack<Global>,
    /// The generation of the mappings that the stack knows targets by.
    generation: u64,
}

impl FunctionNumbers {
    fn of(&mut self, start: Option<FileOffset>) -> u32 {
        *self.numbers.entry(start).or_insert_with(|| {
            self.starts.push(start);
            self.starts.len() as u32 - 1
        })
    }
}

impl Calls {
    pub fn new() -> Self {
        Self {
            tree: Some(CallTree::default()),
            functions: FunctionNumbers::default(),
        }
    }

    pub fn add(&mut self, other: &Self) {
        let numbers =
            Vec::from_iter((other.functions.starts.iter()).map(|it| self.functions.of(*it)));
        let trees = self.tree.take().zip(other.tree.as_ref());
        self.tree = trees.and_then(|(ours, theirs)| {
            ours.combined(Sign::Plus, theirs, |it| numbers[it as usize])
        });
    }

    pub fn paths(&self) -> Option<Vec<(TracedPath, Option<FileOffset>)>> {
        let paths = self.tree.as_ref()?.paths();
        Some(
            paths
                .map(|it| (it, self.functions.starts[it.function as usize]))
                .collect(),
        )
    }
}

impl ThreadCalls {
    pub fn new(data: Data) -> Self {
        let mut stack = CallStack::new();
        stack.restart(data);
        Self {
            calls: Calls::new(),
            stack,
            generation: 0,
        }
    }

    /// Empties the trace of a thread that is not running in its cache.
    pub fn follow(&mut self, data: Data, memory: &Memory) {
        if std::mem::replace(&mut self.generation, memory.generation) != memory.generation {
            self.stack.forget_targets();
        }
        let Calls { tree, functions } = &mut self.calls;
        let function_at = |address| functions.of(memory.function_start(address));
        tree.take_if(|tree| self.stack.follow(data, tree, function_at).is_none());
        self.stack.rewind(data);
    }

    /// Call it when a thread goes on at an address that no branch has led to.
    pub fn pass(&mut self, transfer: Transfer, function: Option<FileOffset>, stack_pointer: u64) {
        let Calls { tree, functions } = &mut self.calls;
        tree.take_if(|tree| {
            (self
                .stack
                .pass(tree, transfer, functions.of(function), stack_pointer))
            .is_none()
        });
    }

    pub fn add_instruction_in_place(&mut self) {
        self.calls
            .tree
            .iter_mut()
            .for_each(|tree| self.stack.add(tree, 1));
    }

    /// Call it when the cache's thread has ended, and its trace has been followed.
    pub fn end_thread(&mut self, data: Data) {
        self.stack.restart(data);
    }
}
