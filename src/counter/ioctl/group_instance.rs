//! One partition of a `Counter` or `Group` on one thread or CPU.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::counter::count::{Missing, Times};
use crate::counter::perf::{GroupRead, HybridGroup, ReadFailure};
use crate::error::Result;
use crate::sys::Modifiers;

#[derive(Debug)]
pub(super) struct GroupInstance {
    pub group: HybridGroup,
    pub partition: usize,
    /// Where its range of a buffer starts. The first word is `losses`, and the read follows.
    first_word: usize,
    /// Grows by two each time that a pinned group is found off the PMU. The failed reading stores
    /// the odd number in between, so it matches no good reading before or after it.
    losses: AtomicU64,
    is_pinned: bool,
}

impl GroupInstance {
    pub fn new(group: HybridGroup, partition: usize, first_word: usize) -> Self {
        Self {
            is_pinned: group
                .inner
                .members
                .iter()
                .any(|it| it.counted.has(Modifiers::PINNED)),
            group,
            partition,
            first_word,
            losses: AtomicU64::new(0),
        }
    }

    /// Whether it needs neither [`note_any_loss`](Self::note_any_loss) nor [`settle`](Self::settle).
    pub fn is_one_switch(&self) -> bool {
        !self.is_pinned && self.group.alone().is_some()
    }

    pub fn end_word(&self) -> usize {
        self.first_word + 1 + self.group.words()
    }

    pub fn read_into(&self, words: &mut [u64], is_enabled: bool) -> Result<()> {
        words[self.first_word] = match self.group.read(&mut words[self.first_word + 1..]) {
            Ok(_) => self.losses.load(Ordering::Relaxed),
            Err(ReadFailure::OffThePmu) => {
                if is_enabled {
                    // If this fails, the next read finds that and tries once more.
                    let _ = self.group.enable();
                }
                self.losses.fetch_add(2, Ordering::Relaxed) + 1
            }
            Err(failure) => return Err(self.group.inner.error(failure)),
        };
        Ok(())
    }

    /// Call this once it is disabled. `scratch` is overwritten only if there are several copies.
    pub fn settle(&mut self, scratch: &mut [u64]) {
        if self.group.alone().is_none() {
            (self.group).write_off_surplus(&mut scratch[self.first_word + 1..]);
        }
    }

    /// Call this before enabling. Enabling clears the error state that shows that a pinned group
    /// lost its registers.
    pub fn note_any_loss(&self, scratch: &mut [u64]) {
        if self.is_pinned {
            // Any other failure will show at the next read.
            let _ = self.read_into(scratch, false);
        }
    }

    #[inline]
    pub fn totals<'a>(&self, words: &'a [u64]) -> GroupRead<'a> {
        self.group.inner.sample(&words[self.first_word + 1..])
    }

    /// What the event at `position` counted between two reads, and for how long. The copies on a
    /// hybrid CPU can together have run for longer than the enabled time.
    #[inline(always)]
    pub fn between(
        &self,
        position: usize,
        start: &[u64],
        end: &[u64],
    ) -> Result<(u64, Times), Missing> {
        let losses = end[self.first_word];
        if losses != start[self.first_word] || losses % 2 == 1 {
            return Err(Missing::Lost);
        }
        let uncertainty = HybridGroup::uncertainty(&start[self.first_word + 1..]);
        let (start, end) = (self.totals(start), self.totals(end));
        let enabled = end.times.enabled.saturating_sub(start.times.enabled);
        let running = end.times.running.saturating_add(uncertainty);
        let running = running.saturating_sub(start.times.running);
        let value = end.values[position].wrapping_sub(start.values[position]);
        Ok((value, Times { enabled, running }))
    }
}
