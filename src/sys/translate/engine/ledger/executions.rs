//! What ran in a region, by address and by call path. It takes nothing from the heap, so keeping one
//! does not change what `malloc` executes in the next region.

use super::call_tree::{CallTree, Sign};
use crate::sys::os::Errno;
use crate::sys::translate::engine::pages::{PagedMap, try_entry};
use crate::sys::translate::types::TracedPath;
use crate::translate::boundaries::Boundaries;
use crate::translate::weights::{Quantity, Weights};

pub(crate) struct Executions {
    by_address: PagedMap<Weights>,
    /// `None` if calls are not traced, or if there were too many paths.
    pub(crate) tree: Option<CallTree>,
}

impl Executions {
    pub(crate) fn none(calls: Option<Boundaries>) -> Self {
        Self {
            by_address: PagedMap::default(),
            tree: calls.map(CallTree::new),
        }
    }

    /// Each address with what it added to each quantity, in no order.
    pub fn by_address(&self) -> impl Iterator<Item = (u64, Weights)> {
        let entries = self
            .by_address
            .iter()
            .map(|(address, counts)| (*address, *counts));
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
        *try_entry(&mut self.by_address, address, Weights::default())? += counts;
        Ok(())
    }

    pub fn add(&mut self, other: &Self) -> Result<(), Errno> {
        self.combine(Sign::Plus, other)
    }

    pub(crate) fn combine(&mut self, sign: Sign, other: &Self) -> Result<(), Errno> {
        let trees = self.tree.take().zip(other.tree.as_ref());
        self.tree = trees.and_then(|(ours, theirs)| ours.combined(sign, theirs));
        let mut entries = other.by_address.iter();
        entries.try_for_each(|(address, counts)| self.add_at(*address, *counts * sign.of(1)))
    }
}
