//! Addresses for the allocations of very many translators.
//!
//! Among the stacks of their threads, each would be a mapping of its own, and the kernel allows only so
//! many. Side by side, in *plots* of a few sizes, they are all one.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::translate::placement::UNUSED;

pub(super) const SMALLEST: u64 = 128 << 10;
const FIELD_BYTES: u64 = 64 << 30;
const WORDS: usize = (FIELD_BYTES / SMALLEST / 64) as usize;
pub(super) const ALL: Range<u64> = UNUSED..UNUSED + 3 * FIELD_BYTES;

static IS_OPEN: AtomicBool = AtomicBool::new(false);
/// The plots of each are eight times as large as those of the one before.
static FIELDS: [Field; 3] = [const {
    Field {
        taken: [const { AtomicU64::new(0) }; WORDS],
        first_free: AtomicUsize::new(0),
    }
}; 3];

struct Field {
    /// A bit for each plot.
    taken: [AtomicU64; WORDS],
    /// The words before this one are likely to be full.
    first_free: AtomicUsize,
}

/// Call it when [`ALL`] has been reserved, for good.
pub(super) fn open() {
    IS_OPEN.store(true, Release);
}

pub(super) fn is_open() -> bool {
    IS_OPEN.load(Acquire)
}

/// The plot that starts there, if one does.
pub(super) fn at(start: u64) -> Option<Range<u64>> {
    (ALL.contains(&start) && is_open()).then(|| start..start + plot_bytes(field_of(start)))
}

/// The start of a plot of at least that size, which is now the caller's.
pub(super) fn claim(bytes: u64) -> Option<u64> {
    let field = (0..FIELDS.len()).find(|it| bytes <= plot_bytes(*it) && is_open())?;
    let (Field { taken, first_free }, size) = (&FIELDS[field], plot_bytes(field));
    (first_free.load(Relaxed)..(FIELD_BYTES / size / 64) as usize).find_map(|word| {
        let take_lowest = |bits: u64| Some(bits | bits.checked_add(1)?);
        let before = taken[word]
            .fetch_update(AcqRel, Relaxed, take_lowest)
            .ok()?;
        first_free.store(word, Relaxed);
        let number = 64 * word as u64 + u64::from(before.trailing_ones());
        Some(ALL.start + field as u64 * FIELD_BYTES + number * size)
    })
}

/// Call it when a plot is no longer in use.
pub(super) fn give_back(start: u64) {
    let Field { taken, first_free } = &FIELDS[field_of(start)];
    let number = ((start - ALL.start) % FIELD_BYTES / plot_bytes(field_of(start))) as usize;
    taken[number / 64].fetch_and(!(1 << (number % 64)), Release);
    first_free.fetch_min(number / 64, Relaxed);
}

fn field_of(address: u64) -> usize {
    ((address - ALL.start) / FIELD_BYTES) as usize
}

fn plot_bytes(field: usize) -> u64 {
    SMALLEST << (3 * field)
}
