//! A sum that knows whether anything is missing from it.

use std::ops::AddAssign;

/// How much of an event a span or a label took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub(super) counted: u64,
    pub(super) is_partial: bool,
}

impl Amount {
    /// The amount, unless a counter was lost during it or a span was unfinished.
    pub fn value(&self) -> Option<u64> {
        (!self.is_partial).then_some(self.counted)
    }

    /// What was counted: the value, or a lower bound if there is none.
    pub fn counted(&self) -> u64 {
        self.counted
    }
}

impl AddAssign for Amount {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        let sum = self.counted.checked_add(other.counted);
        self.counted = sum.unwrap_or(u64::MAX);
        self.is_partial |= other.is_partial || sum.is_none();
    }
}

/// A thread's running total of one event, and the number of intervals that are missing from it.
#[derive(Clone, Copy, Default)]
pub struct RunningTotal {
    counted: u64,
    gaps: u64,
}

impl RunningTotal {
    /// Adds an interval's count, which is `None` if the counter was lost.
    #[inline]
    pub fn add(&mut self, count: Option<u64>) {
        match count.and_then(|count| self.counted.checked_add(count)) {
            Some(counted) => self.counted = counted,
            None => self.gaps += 1,
        }
    }

    /// What was added after `start`, an earlier copy of this total.
    #[inline]
    pub fn since(self, start: Self) -> Amount {
        Amount {
            counted: self.counted - start.counted,
            is_partial: self.gaps != start.gaps,
        }
    }
}
