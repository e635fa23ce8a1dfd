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
