//! The call paths of a command's threads.

use ahash::AHashMap;
use allocator_api2::alloc::Global;

use crate::functions::FileOffset;
use crate::translate::calls::{CallTree, Sign};
use crate::translate::traced_path::TracedPath;

/// A tree whose functions are known by where they start. All code that is in no file is one function.
pub(super) struct Calls {
    /// `None` once there have been too many paths.
    pub tree: Option<CallTree<Global>>,
    pub functions: FunctionNumbers,
}

#[derive(Default)]
pub(super) struct FunctionNumbers {
    starts: Vec<Option<FileOffset>>,
    numbers: AHashMap<Option<FileOffset>, u32>,
}

impl FunctionNumbers {
    pub fn of(&mut self, start: Option<FileOffset>) -> u32 {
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
