//! Which threads hold caches, where those are [lent](super::lending).

use std::collections::VecDeque;
use std::time::Instant;

use crate::sys::trace::Tracee;

/// By then a thread's stops have cost about as much as a cache of its own.
const LOANS: u8 = 12;

/// A thread's hold on its cache.
pub(super) struct Tenure {
    /// If not, the thread is out of the cache, which another may be running in.
    pub has_cache: bool,
    loans_left: u8,
}

impl Tenure {
    pub const OWNER: Self = Self {
        has_cache: true,
        loans_left: 0,
    };
    pub const BORROWER: Self = Self {
        has_cache: false,
        loans_left: LOANS,
    };

    pub fn will_lend(&self) -> bool {
        self.has_cache && self.loans_left > 0
    }

    pub fn give_up(&mut self) {
        (self.has_cache, self.loans_left) = (false, self.loans_left.saturating_sub(1));
    }
}

/// The latest loans of one address space.
#[derive(Default)]
pub(super) struct Lending {
    pub borrowers: VecDeque<Tracee>,
    /// Since when some thread has been waiting for the next.
    pub awaited_since: Option<Instant>,
}
