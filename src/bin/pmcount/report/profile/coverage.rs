//! What a thread counts while at least one of a row's spans is open, so that recursion counts once.

use std::collections::hash_map::Entry;

use ahash::HashMap;
use pmcount::__program::RunningTotal;
use pmcount::profile::Record;

use super::rows::Figure;

#[derive(Default)]
pub struct Coverage {
    threads: Vec<Thread>,
}

#[derive(Default)]
struct Thread {
    /// One for each event.
    totals: Vec<RunningTotal>,
    /// By row.
    stretches: HashMap<usize, Stretch>,
    /// For each slot, the totals from when its stretch began.
    starts: Vec<RunningTotal>,
    free_slots: Vec<usize>,
}

struct Stretch {
    open_spans: usize,
    /// An index into `starts`.
    slot: usize,
}

impl Coverage {
    pub fn advance(&mut self, record: &Record<'_>) {
        if record.thread() >= self.threads.len() {
            self.threads.resize_with(record.thread() + 1, || Thread {
                totals: vec![RunningTotal::default(); record.interval().len()],
                ..Thread::default()
            });
        }
        let totals = &mut self.threads[record.thread()].totals;
        for (total, count) in totals.iter_mut().zip(record.interval()) {
            total.add(*count);
        }
    }

    pub fn open(&mut self, thread: usize, row: usize) {
        let thread = &mut self.threads[thread];
        let stretch = thread.stretches.entry(row).or_insert_with(|| {
            let slot = thread.free_slots.pop().unwrap_or(thread.starts.len());
            if slot == thread.starts.len() {
                thread.starts.extend(&thread.totals);
            } else {
                thread.starts[slot..][..thread.totals.len()].copy_from_slice(&thread.totals);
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
        let mut starts: &[RunningTotal] = &[];
        if let Entry::Occupied(mut stretch) = thread.stretches.entry(row) {
            stretch.get_mut().open_spans -= 1;
            if stretch.get().open_spans == 0 {
                let slot = stretch.remove().slot;
                thread.free_slots.push(slot);
                starts = &thread.starts[slot..];
            }
        }
        let amounts = (thread.totals.iter().zip(starts)).map(|(now, start)| now.since(*start));
        amounts.map(|amount| Figure {
            counted: amount.counted(),
            is_lower_bound: amount.value().is_none(),
        })
    }
}
