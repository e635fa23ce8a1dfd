//! Noticing events that were switched off behind a handle's back.
//!
//! `prctl(PR_TASK_PERF_EVENTS_DISABLE)` switches off every event that the thread opened. They still
//! answer reads, with counts that stand still.

use std::cell::Cell;

use super::kernel_group::{BUFFER_WORDS, KernelGroup};

/// On some machines the kernel's clock ticks less often than once for each system call.
const READS_IN_A_TICK: usize = 16;

/// The last read of a reader's group. Its thread runs between any two, so they are never the same.
#[derive(Default)]
pub(crate) struct StallDetector(Cell<(u64, u64)>);

impl StallDetector {
    /// Takes the enabled time and the first value of each read of `group`.
    #[inline]
    pub fn has_stopped(&self, group: &KernelGroup, enabled: u64, value: u64) -> bool {
        // Without a branch on either half: this read may start a region, which would count it.
        let (last_enabled, last_value) = self.0.replace((enabled, value));
        std::hint::black_box((last_enabled ^ enabled) | (last_value ^ value)) == 0
            && stands_still(group, enabled)
    }
}

#[cold]
fn stands_still(group: &KernelGroup, enabled: u64) -> bool {
    (0..READS_IN_A_TICK).all(|_| {
        group
            .read(&mut [0; BUFFER_WORDS])
            .is_ok_and(|sample| sample.times.enabled == enabled)
    })
}
