//! Addresses for the small allocations of very many translators.
//!
//! Among the stacks of their threads, each would be a mapping of its own, and the kernel allows only so
//! many. Side by side, in *plots* of one size, they are all one.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::translate::placement::UNUSED;

pub(super) const PLOT_BYTES: u64 = 128 << 10;
const WORDS: usize = 8192;
pub(super) const ALL: Range<u64> = UNUSED..UNUSED + 64 * WORDS as u64 * PLOT_BYTES;

static IS_OPEN: AtomicBool = AtomicBool::new(false);
/// A bit for each plot.
static TAKEN: [AtomicU64; WORDS] = [const { AtomicU64::new(0) }; WORDS];
/// The words before this one are likely to be full.
static FIRST_FREE: AtomicUsize = AtomicUsize::new(0);

/// Call it when [`ALL`] has been mapped, for good.
pub(super) fn open() {
    IS_OPEN.store(true, Release);
}

pub(super) fn is_open() -> bool {
    IS_OPEN.load(Acquire)
}

pub(super) fn is_plot(address: u64) -> bool {
    ALL.contains(&address) && is_open()
}

/// The start of a plot that is now the caller's.
pub(super) fn claim() -> Option<u64> {
    is_open().then_some(())?;
    (FIRST_FREE.load(Relaxed)..WORDS).find_map(|at| {
        let take_lowest = |word: u64| Some(word | word.checked_add(1)?);
        let before = TAKEN[at].fetch_update(AcqRel, Relaxed, take_lowest).ok()?;
        FIRST_FREE.store(at, Relaxed);
        Some(ALL.start + (64 * at as u64 + u64::from(before.trailing_ones())) * PLOT_BYTES)
    })
}

/// Call it when a plot is no longer in use.
pub(super) fn give_back(start: u64) {
    let number = ((start - ALL.start) / PLOT_BYTES) as usize;
    TAKEN[number / 64].fetch_and(!(1 << (number % 64)), Release);
    FIRST_FREE.fetch_min(number / 64, Relaxed);
}
