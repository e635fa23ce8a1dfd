//! Known biases of the machine.

use std::fmt;

/// A known way in which this machine biases counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Caveat {
    /// AMD Zen retires instructions speculatively past an atomic one, and counts them again if it
    /// has to go back.
    SpecLockMap,
    /// An AMD guest counts one instruction and one branch for each exit to the hypervisor.
    AmdGuest,
    /// The event that is subtracted is not in the vendor's list for this CPU.
    UnlistedIrqEvent,
    /// This Intel Atom counts extra instructions on returns from interrupts.
    InterruptReturnErratum,
    /// The target process never paused in starting threads while the handle was opened. A thread that
    /// was in the middle of being started may not be counted.
    ThreadsWereStarting,
    /// The event that is subtracted stood still in a trial while loops were being interrupted, so the
    /// count is that of plain instructions. A process tries it once, for about 12 ms if no interrupt
    /// comes, and `pmcount doctor` tries it for longer.
    DeadIrqEvent,
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ThreadsWereStarting => {
                "threads kept starting while the counters were attached, so one may be missing"
            }
            Self::DeadIrqEvent => {
                "the interrupt event does not count here, so nothing is subtracted"
            }
            Self::SpecLockMap => {
                "SpecLockMap is on, so code with atomics overcounts by a varying amount; setting \
                 bit 54 of MSR 0xc0011020 on every CPU turns it off"
            }
            Self::AmdGuest => {
                "this is an AMD guest, where each exit to the hypervisor adds an instruction and a \
                 branch"
            }
            Self::UnlistedIrqEvent => {
                "the subtracted event is not in the vendor's list for this CPU"
            }
            Self::InterruptReturnErratum => {
                "this CPU can count more than one extra instruction for an interrupt"
            }
        })
    }
}
