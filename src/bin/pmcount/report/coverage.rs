//! What a thread counts while at least one of a row's spans is open, so that recursion counts once.

use std::collections::hash_map::Entry;

use ahash::HashMap;
use pmcount::profile::Record;

use super::rows::Figure;

#[derive(Default)]
pub struct Coverage {
    threads: Vec<Thread>,
}

#[derive(Default)]
struct Thread {
    /// One for each event.
    clocks: Vec<Clock>,
    /// By row.
    stretches: HashMap<usize, Stretch>,
    /// For each slot, the clocks from when its stretch began.
    starts: Vec<Clock>,
    free_slots: Vec<usize>,
}

struct Stretch {
    open_spans: usize,
    /// An index into `starts`.
    slot: usize,
}

/// A running total, and the number of intervals that are missing from it.
#[derive(Clone, Copy, Default)]
struct Clock {
    counted: u64,
    gaps: u64,
}

impl Coverage {
    pub fn advance(&mut self, record: &Record<'_>) {
        if record.thread() >= self.threads.len() {
            self.threads.resize_with(record.thread() + 1, || Thread {
                clocks: vec![Clock::default(); record.interval().len()],
                ..Thread::default()
            });
        }
        let clocks = &mut self.threads[record.thread()].clocks;
        for (clock, count) in clocks.iter_mut().zip(record.interval()) {
            match count.and_then(|count| clock.counted.checked_add(count)) {
                Some(counted) => clock.counted = counted,
                None => clock.gaps += 1,
            }
        }
    }

    pub fn open(&mut self, thread: usize, row: usize) {
        let thread = &mut self.threads[thread];
        let stretch = thread.stretches.entry(row).or_insert_with(|| {
            let slot = thread.free_slots.pop().unwrap_or(thread.starts.len());
            if slot == thread.starts.len() {
                thread.starts.extend(&thread.clocks);
            } else {
                thread.starts[slot..][..thread.clocks.len()].copy_from_slice(&thread.clocks);
            }
            Stretch {
                open_spans: 0,
                slot,
            }
        });
        stretch.open_spans += 1;
    }

    /// Gives nothing while another of the row's spans is open.
    pub fn close(&mut self, thread: usize, row: usize) -> impl Iterator<Item = Figure> {
        let thread = &mut self.threads[thread];
        let mut starts: &[Clock] = &[];
        if let Entry::Occupied(mut stretch) = thread.stretches.entry(row) {
            stretch.get_mut().open_spans -= 1;
            if stretch.get().open_spans == 0 {
                let slot = stretch.remove().slot;
                thread.free_slots.push(slot);
                starts = &thread.starts[slot..];
            }
        }
        thread.clocks.iter().zip(starts).map(|(now, start)| Figure {
            counted: now.counted - start.counted,
            is_lower_bound: now.gaps != start.gaps,
        })
    }
}
