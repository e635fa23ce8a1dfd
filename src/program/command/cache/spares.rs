//! Keeping the caches of processes that have ended, for the next that runs the same program.
//!
//! A forked child has its code where its elder siblings had it, and with ASLR off so has each run of a
//! program. A cache compares each of its pages with the new process's before it uses that page's copies.

use std::collections::VecDeque;

use parking_lot::Mutex;

use super::thread_cache::{ProcessKind, SharedCache};
use crate::translate::layout::Area;

/// The supervisor's notes on that many bytes of copies take about twice as much again.
const MAX_COPIED_BYTES: u64 = 128 << 20;
const MAX_PROCESSES: usize = 32;
const MAX_CACHES_OF_PROCESS: usize = 16;

/// The oldest come first. They serve later commands too, such as the other benchmarks of a suite.
static SPARES: Mutex<VecDeque<Spares>> = Mutex::new(VecDeque::new());

struct Spares {
    kind: ProcessKind,
    caches: VecDeque<SharedCache>,
    copied_bytes: u64,
}

/// The caches are in the order in which threads took them.
pub(in crate::program::command) fn keep_spares(
    kind: ProcessKind,
    caches: impl Iterator<Item = SharedCache>,
) {
    let caches = caches.filter(|it| it.lock().can_be_reused());
    let caches = VecDeque::from_iter(caches.take(MAX_CACHES_OF_PROCESS));
    let copied_bytes = (caches
        .iter()
        .map(|it| it.lock().segment.bytes(Area::Copies)))
    .sum();
    let mut spares = SPARES.lock();
    spares.extend((!caches.is_empty()).then_some(Spares {
        kind,
        caches,
        copied_bytes,
    }));
    while spares.len() > MAX_PROCESSES
        || spares.iter().map(|it| it.copied_bytes).sum::<u64>() > MAX_COPIED_BYTES
    {
        spares.pop_front();
    }
}

pub(in crate::program::command) fn take_spares(kind: ProcessKind) -> VecDeque<SharedCache> {
    let mut spares = SPARES.lock();
    let latest = spares.iter().rposition(|it| it.kind == kind);
    latest
        .and_then(|at| spares.remove(at))
        .map_or_else(VecDeque::new, |it| it.caches)
}
