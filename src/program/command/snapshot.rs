//! A command's counts at one moment of its run, in all and by address.
//!
//! A harness may need thousands of snapshots, and a program has run far more instructions than run
//! between two of them. So the changes go into a *journal*, and a snapshot is a position in it.

use std::collections::BTreeMap;
use std::ops::{Add, AddAssign, MulAssign, Sub, SubAssign};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ahash::AHashMap;

use crate::event::Event;
use crate::functions::FileOffset;
use crate::translate::weights::{Weights, Work};

/// Work at an instruction. Those that are in no file have no place.
pub(super) type CodeSite = (Option<FileOffset>, Work);

/// A count for each translated event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventTotals(pub(super) Weights);

impl EventTotals {
    /// `None` if the event is not a translated one.
    pub fn of(&self, event: Event) -> Option<u64> {
        Some(self.0[event.quantity()?])
    }
}

impl Add for EventTotals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(Weights::from_fn(|it| {
            self.0[it].saturating_add(other.0[it])
        }))
    }
}

impl Sub for EventTotals {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(Weights::from_fn(|it| {
            self.0[it].saturating_sub(other.0[it])
        }))
    }
}

#[derive(Clone, Default)]
pub(super) struct Journal(Arc<Mutex<Entries>>);

#[derive(Default)]
pub(super) struct Entries {
    /// Each adds to the runs of an instruction, or takes from them.
    pub changes: Vec<(CodeSite, i64)>,
    /// By the files' numbers.
    pub paths: Vec<PathBuf>,
}

impl Journal {
    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn snapshot(&self) -> RunSnapshot {
        RunSnapshot {
            journal: Some(self.clone()),
            positions: vec![(self.entries().changes.len(), 1)],
            extra: Vec::new(),
        }
    }
}

/// How often each instruction has run. Those of one run can be added, subtracted and multiplied.
#[derive(Clone, Default)]
pub struct RunSnapshot {
    journal: Option<Journal>,
    /// The changes before each of these positions count that many times.
    positions: Vec<(usize, i64)>,
    extra: Vec<(CodeSite, i64)>,
}

impl RunSnapshot {
    /// The sums over the instructions whose runs are positive.
    pub fn totals(&self) -> EventTotals {
        let weights = (self.runs().into_iter()).map(|((_, work), runs)| Weights::of(work) * runs);
        EventTotals(weights.sum())
    }

    /// Tells `excess` the file, the offset and the runs of each instruction, and takes off as many
    /// runs as it returns.
    pub fn take_off(&mut self, mut excess: impl FnMut(&Path, u64, u64) -> u64) {
        let paths = (self.journal.as_ref()).map_or(Vec::new(), |it| it.entries().paths.clone());
        for (site, runs) in self.runs() {
            if let Some(place) = site.0 {
                let excess = excess(&paths[place.file], place.offset, runs).min(runs);
                (self.extra).extend((excess > 0).then_some((site, -excess.cast_signed())));
            }
        }
    }

    /// The instructions whose runs are positive, in the order of their places.
    pub(super) fn runs(&self) -> BTreeMap<CodeSite, u64> {
        let mut sums = AHashMap::<CodeSite, i64>::new();
        let mut add = |&(site, runs): &(CodeSite, i64), factor: i64| {
            let sum = sums.entry(site).or_default();
            *sum = sum.wrapping_add(runs.wrapping_mul(factor));
        };
        self.extra.iter().for_each(|change| add(change, 1));
        if let Some(entries) = self.journal.as_ref().map(Journal::entries) {
            let mut positions = self.positions.clone();
            positions.sort_unstable();
            let (mut start, mut factor) = (0, positions.iter().map(|it| it.1).sum());
            for (end, times) in positions {
                if factor != 0 {
                    (entries.changes[start..end].iter()).for_each(|change| add(change, factor));
                }
                (start, factor) = (end, factor - times);
            }
        }
        let positive = sums.into_iter().filter(|it| it.1 > 0);
        positive
            .map(|(site, runs)| (site, runs.cast_unsigned()))
            .collect()
    }

    fn add_times(&mut self, other: &Self, factor: i64) {
        self.journal = self.journal.take().or_else(|| other.journal.clone());
        (self.positions).extend(other.positions.iter().map(|it| (it.0, it.1 * factor)));
        (self.extra).extend(
            other
                .extra
                .iter()
                .map(|it| (it.0, it.1.wrapping_mul(factor))),
        );
    }
}

impl AddAssign<&Self> for RunSnapshot {
    fn add_assign(&mut self, other: &Self) {
        self.add_times(other, 1);
    }
}

impl SubAssign<&Self> for RunSnapshot {
    fn sub_assign(&mut self, other: &Self) {
        self.add_times(other, -1);
    }
}

impl MulAssign<i64> for RunSnapshot {
    fn mul_assign(&mut self, factor: i64) {
        let single = std::mem::take(self);
        self.add_times(&single, factor);
    }
}
