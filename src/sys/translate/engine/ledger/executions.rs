//! What ran in a region, by address and by call path. It takes nothing from the heap, so keeping one
//! does not change what `malloc` executes in the next region.

use super::boundaries::Boundaries;
use crate::sys::os::Errno;
use crate::sys::translate::engine::pages::{PagedVec, Pages, try_push};
use crate::translate::calls::{CallTree, Sign};
use crate::translate::traced_path::TracedPath;
use crate::translate::weights::{Weights, Work};

/// An address, its work, and how often that was done.
type Site = (u64, Work, u64);

pub(crate) struct Executions {
    /// Some work may come several times, but then all its counts are positive.
    by_address: PagedVec<Site>,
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
        let alike = self.by_address.chunk_by(|one, next| one.1 == next.1);
        let runs = |sites: &[Site]| {
            sites
                .iter()
                .map(|it| it.2.cast_signed().max(0) as u64)
                .sum()
        };
        alike
            .map(|sites| Weights::of(sites[0].1) * runs(sites))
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
        // Sites that were not found are added again, and must not pile up.
        let longest = self.by_address.len().max(4 * other.by_address.len());
        let rest = match sign {
            Sign::Plus if had_entries => self.add_in_step(&other.by_address)?,
            _ => &other.by_address,
        };
        for &(address, work, runs) in rest {
            self.add_at(address, work, sign.of(runs))?;
        }
        if had_entries && (!rest.is_empty() || self.by_address.len() > longest) {
            self.merge();
        }
        Ok(())
    }

    /// Runs of one region have nearly the same sites in the same order, and sorting those would be slow.
    /// Returns the sites from where the orders part.
    fn add_in_step<'a>(&mut self, sites: &'a [Site]) -> Result<&'a [Site], Errno> {
        const LOOK_AHEAD: usize = 512;
        let (mut next, mut strays) = (0, 0);
        for (position, &(address, work, runs)) in sites.iter().enumerate() {
            let mut ahead = self.by_address[next..].iter().take(LOOK_AHEAD);
            match ahead.position(|it| it.0 == address && it.1 == work) {
                Some(skipped) => {
                    let sum = &mut self.by_address[next + skipped].2;
                    (*sum, next) = (sum.wrapping_add(runs), next + skipped + 1);
                }
                None if strays == LOOK_AHEAD || runs.cast_signed() < 0 => {
                    return Ok(&sites[position..]);
                }
                None => {
                    strays += 1;
                    self.add_at(address, work, runs)?;
                }
            }
        }
        Ok(&[])
    }
}
