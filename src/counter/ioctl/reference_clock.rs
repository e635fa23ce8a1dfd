//! Making up for the enabled time that Linux before 6.15 forgets.
//!
//! If an inherited event is waiting for a register when its task exits, those kernels drop the wait
//! from its enabled time, and a partial count looks whole. A software event never waits, so one that
//! is inherited beside the others keeps the true time.

use super::group_instance::GroupInstance;
use crate::counter::count::Times;
use crate::counter::perf::{Cores, DUMMY, HybridGroup, Placement, PlannedEvent};
use crate::counter::plan::Plan;
use crate::error::Result;
use crate::sys::procfs::kernel_version;
use crate::sys::{Inherit, Modifiers};

const KEEPS_EVERY_WAIT: (u32, u32) = (6, 15);
/// Before this, hardware and software events had separate clocks, which drift apart a little at each
/// context switch.
const HAS_ONE_CLOCK: (u32, u32) = (6, 2);

#[derive(Clone, Copy, Debug)]
pub(super) struct ReferenceClock {
    /// Whether to report a wait as soon as this clock is ahead of an event. Otherwise it must show
    /// over twice the running time, so that drift is not mistaken for a wait.
    is_strict: bool,
}

/// The reference clocks' time just before the other events were read, and just after.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ReferenceTime {
    before: u64,
    after: u64,
}

impl ReferenceClock {
    /// The partition number of this clock's instances. It sorts last, so they are enabled only
    /// while all the others are.
    pub const PARTITION: usize = usize::MAX;

    pub fn if_needed(plan: &Plan, placement: Placement, takes_turns: bool) -> Option<Self> {
        if placement.inherit == Inherit::Nothing
            || !plan.kernel_events.iter().any(PlannedEvent::is_hardware)
        {
            return None;
        }
        let version = kernel_version().unwrap_or_default();
        (version < KEEPS_EVERY_WAIT).then_some(Self {
            is_strict: takes_turns || version >= HAS_ONE_CLOCK,
        })
    }

    pub fn open(plan: &Plan, mut placement: Placement) -> Result<HybridGroup> {
        let planned = PlannedEvent::plain(plan.kernel_events[0].event, DUMMY);
        placement.of_leader = Modifiers::PINNED;
        HybridGroup::open(&[planned], Cores::UNSPECIFIED, &plan.topology, placement)
    }

    /// Reads this clock's instances, then all the others, and then this clock's again.
    pub fn read_around(
        instances: &[GroupInstance],
        words: &mut [u64],
        is_enabled: bool,
    ) -> Result<ReferenceTime> {
        let (others, own) = instances
            .split_at(instances.partition_point(|instance| instance.partition != Self::PARTITION));
        let mut read = |instances: &[GroupInstance]| -> Result<u64> {
            instances.iter().try_fold(0, |sum: u64, instance| {
                instance.read_into(words, is_enabled)?;
                Ok(sum.saturating_add(instance.totals(words).times.enabled))
            })
        };
        let before = read(own)?;
        read(others)?;
        let after = read(own)?;
        Ok(ReferenceTime { before, after })
    }

    /// The true times between two readings, if the kernel's own `enabled` has lost a wait.
    pub fn correct(
        self,
        Times { enabled, running }: Times,
        start: ReferenceTime,
        end: ReferenceTime,
    ) -> Option<Times> {
        let reference = end.before.saturating_sub(start.after);
        (reference > enabled && (self.is_strict || reference / 2 > running)).then_some(Times {
            enabled: reference,
            running: running.min(reference),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_drift_of_separate_clocks_is_not_taken_for_a_wait() {
        let corrected = |is_strict, counted, reference| {
            let times = Times {
                enabled: counted,
                running: counted,
            };
            let end = ReferenceTime {
                before: reference,
                after: reference + 500,
            };
            let times =
                ReferenceClock { is_strict }.correct(times, ReferenceTime::default(), end)?;
            Some((times.running, times.enabled))
        };
        assert_eq!(corrected(true, 1_000, 1_000), None);
        assert_eq!(corrected(true, 1_000, 1_010), Some((1_000, 1_010)));
        assert_eq!(corrected(false, 1_000, 1_010), None);
        assert_eq!(corrected(false, 1_000, 3_000), Some((1_000, 3_000)));
        assert_eq!(corrected(false, 0, 10), Some((0, 10)));
    }
}
