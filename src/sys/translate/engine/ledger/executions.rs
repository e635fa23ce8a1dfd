//! What ran in a region, by address and by call path. It takes nothing from the heap, so keeping one
//! does not change what `malloc` executes in the next region.

use super::call_tree::CallTree;
use super::sign::Sign;
use crate::sys::os::Errno;
use crate::sys::translate::engine::context::sum;
use crate::sys::translate::engine::memory::address_map::AddressMap;
use crate::sys::translate::types::TracedPath;
use crate::translate::fragment::Detail;

pub(crate) struct Executions {
    by_address: AddressMap<[u64; 2]>,
    /// `None` if calls are not traced, or if there were too many paths.
    pub(crate) tree: Option<CallTree>,
}

impl Executions {
    pub(crate) fn none(detail: Detail) -> Self {
        Self {
            by_address: AddressMap::default(),
            tree: detail.boundaries().map(CallTree::new),
        }
    }

    /// Each address with its instructions and its branches, in no order.
    pub fn by_address(&self) -> impl Iterator<Item = (u64, [u64; 2])> {
        // A thread that was running at both ends of a nested region can seem to have gone back.
        let has_run = |(_, [runs, _]): &(u64, [u64; 2])| runs.cast_signed() > 0;
        self.by_address.entries().iter().copied().filter(has_run)
    }

    /// Instructions and branches.
    pub fn totals(&self) -> [u64; 2] {
        self.by_address().map(|it| it.1).fold([0; 2], sum)
    }

    /// Each path comes after its caller.
    pub fn call_paths(&self) -> Option<impl Iterator<Item = TracedPath>> {
        self.tree.as_ref().map(CallTree::paths)
    }

    pub(crate) fn add_at(&mut self, address: u64, counts: [u64; 2]) -> Result<(), Errno> {
        let so_far = self.by_address.get_or_insert(address, [0; 2])?;
        *so_far = sum(*so_far, counts);
        Ok(())
    }

    #[cfg(feature = "criterion")]
    pub fn add(&mut self, other: &Self) -> Result<(), Errno> {
        self.combine(Sign::Plus, other)
    }

    pub fn try_clone(&self) -> Result<Self, Errno> {
        let traced = self.tree.as_ref().map(|it| Detail::Calls(it.boundaries));
        let mut clone = Self::none(traced.unwrap_or(Detail::Addresses));
        clone.combine(Sign::Plus, self).map(|()| clone)
    }

    pub(crate) fn combine(&mut self, sign: Sign, other: &Self) -> Result<(), Errno> {
        let trees = self.tree.take().zip(other.tree.as_ref());
        self.tree = trees.and_then(|(ours, theirs)| ours.combined(sign, theirs));
        let mut entries = other.by_address.entries().iter();
        entries
            .try_for_each(|(address, counts)| self.add_at(*address, counts.map(|it| sign.of(it))))
    }
}
