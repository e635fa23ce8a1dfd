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
        // Sites that are not found are added again, and must not pile up.
        let longest = self.by_address.len().max(4 * other.by_address.len());
        let rest = match had_entries {
            true => self.add_in_step(sign, &other.by_address)?,
            false => &other.by_address,
        };
        for &(address, work, runs) in rest {
            self.add_at(address, work, sign.of(runs))?;
        }
        self.by_address.retain(|it| it.2 != 0);
        let has_negative = self.by_address.iter().any(|it| it.2.cast_signed() < 0);
        if has_negative || self.by_address.len() > longest {
            self.merge();
        }
        Ok(())
    }

    /// Readings of one cache have nearly the same sites in the same order, and sorting those would be slow.
    /// Returns the sites from where the orders part.
    fn add_in_step<'a>(&mut self, sign: Sign, sites: &'a [Site]) -> Result<&'a [Site], Errno> {
        const LOOK_AHEAD: usize = 512;
        let (mut next, mut strays) = (0, 0);
        for (position, &(address, work, runs)) in sites.iter().enumerate() {
            let mut ahead = self.by_address[next..].iter().take(LOOK_AHEAD);
            match ahead.position(|it| it.0 == address && it.1 == work) {
                Some(skipped) => {
                    let sum = &mut self.by_address[next + skipped].2;
                    (*sum, next) = (sum.wrapping_add(sign.of(runs)), next + skipped + 1);
                }
                None if strays == LOOK_AHEAD => return Ok(&sites[position..]),
                None => {
                    strays += 1;
                    self.add_at(address, work, sign.of(runs))?;
                }
            }
        }
        Ok(&[])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::translate::weights::Class;

    #[test]
    fn sums_and_differences_are_right_in_any_order_and_with_repeated_sites() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..50 {
            let (mut sum, mut expected) = (Executions::none(None), BTreeMap::<u64, i64>::new());
            let mut order = Vec::from_iter((0..1500).map(|_| random.u64(..1200)));
            for _ in 0..8 {
                let sign = [Sign::Plus, Sign::Plus, Sign::Minus][random.usize(..3)];
                let mut other = Executions::none(None);
                order.rotate_left([0, 0, 0, 700][random.usize(..4)]);
                for &address in &order {
                    if let runs @ 1.. = random.u64(..9) {
                        other.add_at(address, Class::Plain.into(), runs).unwrap();
                        *expected.entry(address).or_default() += sign.of(runs).cast_signed();
                    }
                }
                sum.combine(sign, &other).unwrap();
                let mut found = BTreeMap::<u64, i64>::new();
                (sum.by_address())
                    .for_each(|(at, _, runs)| *found.entry(at).or_default() += runs as i64);
                assert!(found.iter().eq(expected.iter().filter(|it| *it.1 > 0)));
            }
        }
    }
}
