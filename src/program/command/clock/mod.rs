//! A clock that counts events in place of nanoseconds, whichever back end does the counting.
//!
//! The monotonic clock is a count plus the *advances* that waiting has made. A thread that sleeps
//! counts nothing, so a wait that runs out moves the clock to its deadline. The CPU-time clocks are
//! counts alone, and the calendar clock stays real.
//!
//! A back end hides the vDSO, so that every read is a system call, and tells the [`Clock`] of the
//! start and the end of each call in [`SYSCALLS`].

mod calls;
mod profiles;
mod readings;
mod timers;
mod waiting;

pub(super) use calls::{ClockId, ClockRequest, SYSCALLS, TIMED_FUTEXES};
pub(super) use readings::{ClockCounts, Readings};
pub(super) use waiting::{Clock, WaitEnding};
