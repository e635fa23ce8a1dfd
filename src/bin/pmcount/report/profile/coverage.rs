//! When a thread's stretch in a row began. It lasts while any of the row's spans is open, so that
//! recursion counts once.

use ahash::HashMap;
use pmcount::__program::RunningTotal;

/// Searching this many stretches is quicker than hashing.
const MOST_LISTED: usize = 16;

#[derive(Default)]
pub struct OpenStretches {
    listed: Vec<Stretch>,
    /// The stretches that found the list full, by row.
    others: HashMap<usize, Stretch>,
    /// For each slot, the thread's totals from when its stretch began.
    starts: Vec<RunningTotal>,
    free_slots: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Stretch {
    row: usize,
    open_spans: usize,
    /// An index into `starts`.
    slot: usize,
}

impl OpenStretches {
    #[inline(always)]
    pub fn open(&mut self, row: usize, totals: &[RunningTotal]) {
        let mut known = self.listed.iter_mut().find(|it| it.row == row);
        if known.is_none() && !self.others.is_empty() {
            known = self.others.get_mut(&row);
        }
        if let Some(stretch) = known {
            stretch.open_spans += 1;
            return;
        }
        let slot = self.free_slots.pop().unwrap_or(self.starts.len());
        match (self.starts.get_mut(slot..slot + totals.len()), totals) {
            // One event is usual, and needs no call to `memcpy`.
            (Some([start]), [total]) => *start = *total,
            (Some(starts), _) => starts.copy_from_slice(totals),
            (None, _) => self.starts.extend(totals),
        }
        let stretch = Stretch {
            row,
            open_spans: 1,
            slot,
        };
        if self.listed.len() < MOST_LISTED {
            self.listed.push(stretch);
        } else {
            self.others.insert(row, stretch);
        }
    }

    /// Starts with the totals from when the stretch began, or is empty if the stretch goes on.
    #[inline(always)]
    pub fn close(&mut self, row: usize) -> &[RunningTotal] {
        let at = self.listed.iter().rposition(|it| it.row == row);
        let stretch = match at {
            Some(at) => self.listed.get_mut(at),
            None => self.others.get_mut(&row),
        };
        let Some(stretch) = stretch else { return &[] };
        stretch.open_spans -= 1;
        if stretch.open_spans > 0 {
            return &[];
        }
        let slot = stretch.slot;
        match at {
            Some(at) => _ = self.listed.swap_remove(at),
            None => _ = self.others.remove(&row),
        }
        self.free_slots.push(slot);
        &self.starts[slot..]
    }
}
