//! What ran in a region, by address and by call path. It takes nothing from the heap, so keeping one
//! does not change what `malloc` executes in the next region.

use super::call_tree::{CallTree, Sign};
use crate::sys::os::Errno;
use crate::sys::translate::engine::pages::{PagedVec, Pages, try_push};
use crate::sys::translate::types::TracedPath;
use crate::translate::boundaries::Boundaries;
use crate::translate::weights::{Quantity, Weights};

pub(crate) struct Executions {
    /// An address may come several times, but then all its counts are positive.
    by_address: PagedVec<(u64, Weights)>,
    /// `None` if calls are not traced, or if there were too many paths.
    pub(crate) tree: Option<CallTree>,
}

impl Executions {
    pub(crate) fn none(calls: Option<Boundaries>) -> Self {
        Self {
            by_address: PagedVec::new_in(Pages),
            tree: calls.map(CallTree::new),
        }
    }

    /// Each address with what it added to each quantity, in no order. One may come several times.
    pub fn by_address(&self) -> impl Iterator<Item = (u64, Weights)> {
        let entries = self.by_address.iter().copied();
        // A thread that was running at both ends of a nested region can seem to have gone back.
        entries.filter(|(_, counts)| counts[Quantity::Instructions].cast_signed() > 0)
    }

    pub fn totals(&self) -> Weights {
        self.by_address().map(|it| it.1).sum()
    }

    /// Each path comes after its caller.
    pub fn call_paths(&self) -> Option<impl Iterator<Item = TracedPath>> {
        self.tree.as_ref().map(CallTree::paths)
    }

    pub(crate) fn add_at(&mut self, address: u64, counts: Weights) -> Result<(), Errno> {
        try_push(&mut self.by_address, (address, counts))
    }

    /// Leaves each address that has a count once, and in order.
    pub(crate) fn merge(&mut self) {
        self.by_address.sort_unstable_by_key(|entry| entry.0);
        self.by_address.dedup_by(|later, earlier| {
            let is_repeat = later.0 == earlier.0;
            if is_repeat {
                earlier.1 += later.1;
            }
            is_repeat
        });
        (self.by_address).retain(|entry| entry.1 != Weights::default());
    }

    pub fn add(&mut self, other: &Self) -> Result<(), Errno> {
        self.combine(Sign::Plus, other)
    }

    pub(crate) fn combine(&mut self, sign: Sign, other: &Self) -> Result<(), Errno> {
        let trees = self.tree.take().zip(other.tree.as_ref());
        self.tree = trees.and_then(|(ours, theirs)| ours.combined(sign, theirs));
        let had_entries = !self.by_address.is_empty();
        for (address, counts) in &other.by_address {
            self.add_at(*address, *counts * sign.of(1))?;
        }
        if had_entries && !other.by_address.is_empty() {
            self.merge();
        }
        Ok(())
    }
}
