//! Noticing events that were switched off without their handle's knowledge.
//!
//! `prctl(PR_TASK_PERF_EVENTS_DISABLE)` switches off every event that the thread opened, and they
//! go on answering reads. The sign is always the same: the target ran, yet neither the event's
//! enabled time nor its value moved. What differs is how we know that the target ran. Either it is
//! the thread that reads, or the leader of the event's group gained enabled time.

use std::cell::Cell;
use std::hint::black_box;

use super::kernel_group::{BUFFER_WORDS, GroupRead, KernelGroup};

/// On some machines the kernel's clock ticks less often than once for each system call.
const READS_IN_A_TICK: usize = 16;

/// Whether an event whose target ran is switched off, given how far its enabled time and its value
/// moved. It has one comparison, so its length does not depend on which of them moved.
#[inline(always)]
pub(crate) fn is_stalled(time_moved: u64, value_moved: u64) -> bool {
    black_box(time_moved | value_moved) == 0
}

/// Whether the leader ran alone between two reads. That happens if the group was switched off
/// before it was enabled, as enabling restarts only the leader.
pub(crate) fn are_members_stalled(
    group: &KernelGroup,
    start: GroupRead<'_>,
    end: GroupRead<'_>,
) -> bool {
    // Asking for a member's own time is a system call, so that comes last.
    end.times.enabled > start.times.enabled
        && start.values[1..] == end.values[1..]
        && (group.member_time_enabled())
            .is_some_and(|time| is_stalled(time.saturating_sub(start.times.enabled), 0))
}

/// Compares each read of a reader's group with the one before. Its thread runs between any two.
#[derive(Default)]
pub(crate) struct StallDetector(Cell<(u64, u64)>);

impl StallDetector {
    /// Takes the enabled time and the first value of each read of `group`.
    #[inline]
    pub fn has_stopped(&self, group: &KernelGroup, enabled: u64, value: u64) -> bool {
        let (last_enabled, last_value) = self.0.replace((enabled, value));
        is_stalled(last_enabled ^ enabled, last_value ^ value) && outlasts_a_tick(group, enabled)
    }
}

#[cold]
fn outlasts_a_tick(group: &KernelGroup, enabled: u64) -> bool {
    (0..READS_IN_A_TICK).all(|_| {
        group
            .read(&mut [0; BUFFER_WORDS])
            .is_ok_and(|sample| sample.times.enabled == enabled)
    })
}
