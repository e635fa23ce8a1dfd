//! What ran in a region, by address and by call path. It takes nothing from the heap, so keeping one
//! does not change what `malloc` executes in the next region.

use super::boundaries::Boundaries;
use crate::sys::os::Errno;
use crate::sys::translate::engine::pages::{PagedVec, Pages, try_push};
use crate::translate::calls::{CallTree, Sign};
use crate::translate::traced_path::TracedPath;
use crate::translate::weights::{Weights, Work};

pub(crate) struct Executions {
    /// Some work may come several times, but then all its counts are positive.
    by_address: PagedVec<(u64, Work, u64)>,
    /// `None` if calls are not traced, or if there were too many paths.
    pub(crate) tree: Option<(CallTree<Pages>, Boundaries)>,
}

impl Executions {
    pub(crate) fn none(calls: Option<Boundaries>) -> Self {
        Self {
            by_address: PagedVec::new_in(Pages),
            tree: calls.map(|it| (CallTree::default(), it)),
        }
    }

    /// Each address with its work and how often that was done, in no order. One may come several times.
    pub fn by_address(&self) -> impl Iterator<Item = (u64, Work, u64)> {
        // A thread that was running at both ends of a nested region can seem to have gone back.
        (self.by_address.iter().copied()).filter(|it| it.2.cast_signed() > 0)
    }

    pub fn totals(&self) -> Weights {
        (self
            .by_address()
            .map(|(_, work, runs)| Weights::of(work) * runs))
        .sum()
    }

    pub fn forget_incidents(&mut self) {
        (self.by_address).retain(|it| matches!(it.1, Work::Instruction(_)));
    }

    /// Each path comes after its caller, and with the address of its function.
    pub fn call_paths(&self) -> Option<impl Iterator<Item = (TracedPath, u64)>> {
        let (tree, boundaries) = self.tree.as_ref()?;
        Some(
            tree.paths()
                .map(|it| (it, boundaries.extent(it.function).start)),
        )
    }

    pub(crate) fn add_at(&mut self, address: u64, work: Work, runs: u64) -> Result<(), Errno> {
        try_push(&mut self.by_address, (address, work, runs))
    }

    /// Leaves the work that has a count once, and in order.
    pub(crate) fn merge(&mut self) {
        self.by_address.sort_unstable_by_key(|it| (it.0, it.1));
        self.by_address.dedup_by(|later, earlier| {
            let is_repeat = (later.0, later.1) == (earlier.0, earlier.1);
            if is_repeat {
                earlier.2 = earlier.2.wrapping_add(later.2);
            }
            is_repeat
        });
        self.by_address.retain(|it| it.2 != 0);
    }

    pub fn add(&mut self, other: &Self) -> Result<(), Errno> {
        self.combine(Sign::Plus, other)
    }

    pub(crate) fn combine(&mut self, sign: Sign, other: &Self) -> Result<(), Errno> {
        let trees = self.tree.take().zip(other.tree.as_ref());
        self.tree = (trees.filter(|(ours, theirs)| ours.1 == theirs.1))
            .and_then(|(ours, theirs)| Some((ours.0.combined(sign, &theirs.0, |it| it)?, ours.1)));
        let had_entries = !self.by_address.is_empty();
        for &(address, work, runs) in &other.by_address {
            self.add_at(address, work, sign.of(runs))?;
        }
        if had_entries && !other.by_address.is_empty() {
            self.merge();
        }
        Ok(())
    }
}
