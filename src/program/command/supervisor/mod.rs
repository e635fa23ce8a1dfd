//! Keeping every thread of a command inside its cache.
//!
//! A thread leaves the cache only while it is stopped, and then has exactly the registers that the
//! program would have. From there it goes back in, takes a signal, runs one instruction in place, or
//! is let go. So the kernel puts only original addresses into signal frames and new threads.

mod clock_counts;
mod guarding;
mod head_start;
mod in_place;
mod lending;
mod pacing;
mod resuming;
mod signals;
mod spaces;
mod state;
mod stops;
mod syscalls;
mod tenure;
mod timekeeping;
mod waits;
mod watching;

pub(super) use clock_counts::TranslatedCounts;
pub(super) use state::{SupervisedRun, Supervisor};
pub use timekeeping::{ClockRead, ClockWatcher};
