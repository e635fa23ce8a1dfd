//! Services of the operating system other than perf events.

#[cfg(not(has_perf))]
mod absent;
mod c_library;
mod cpu_time;
mod errno;
mod exit;
#[cfg(has_perf)]
mod fork;
mod heap;
#[cfg(all(has_perf, feature = "criterion"))]
mod held_output;
#[cfg(has_perf)]
pub(super) mod page;
#[cfg(has_perf)]
mod process;
#[cfg(feature = "criterion")]
mod process_start;
#[cfg(linux_x86_64)]
pub(super) mod raw;
#[cfg(has_translator)]
pub(super) mod signal_info;
#[cfg(linux_x86_64)]
pub(super) mod signal_lock;
#[cfg(has_perf)]
mod thread;

#[cfg(not(has_perf))]
pub(crate) use absent::*;
#[cfg(all(has_perf, feature = "criterion"))]
pub(crate) use held_output::HeldOutput;
#[cfg(feature = "criterion")]
pub(crate) use process_start::{at_process_start, with_only_argument};
pub(crate) use {c_library::*, cpu_time::*, errno::*, exit::*, heap::*};
#[cfg(has_perf)]
pub(crate) use {fork::*, process::*, thread::*};
