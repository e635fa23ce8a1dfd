//! Services of the operating system other than perf events.

#[cfg(not(has_perf))]
mod absent;
#[cfg(has_perf)]
mod affinity;
mod c_library;
mod cpu_time;
mod errno;
#[cfg(feature = "criterion")]
mod exit;
#[cfg(has_perf)]
mod fork;
mod heap;
#[cfg(all(has_perf, feature = "criterion"))]
mod held_output;
#[cfg(has_perf)]
mod memory_lock;
#[cfg(has_perf)]
pub(super) mod page;
#[cfg(has_perf)]
mod process;
mod process_exit;
#[cfg(feature = "criterion")]
mod process_start;
#[cfg(linux_x86_64)]
pub(super) mod raw;
#[cfg(has_perf)]
mod scheduling;
#[cfg(has_translator)]
pub(super) mod signal_info;
#[cfg(linux_x86_64)]
pub(super) mod signal_lock;
#[cfg(has_perf)]
mod thread_exit;

#[cfg(not(has_perf))]
pub(crate) use absent::*;
pub(crate) use c_library::libc_name;
pub(crate) use cpu_time::{CpuClock, has_children, times_blocked};
pub(crate) use errno::Errno;
#[cfg(feature = "criterion")]
pub(crate) use exit::fail_at_exit;
pub(crate) use heap::HeapReservation;
#[cfg(all(has_perf, feature = "criterion"))]
pub(crate) use held_output::HeldOutput;
pub(crate) use process_exit::{at_exit_with_success, at_process_exit};
#[cfg(feature = "criterion")]
pub(crate) use process_start::{at_process_start, with_only_argument};
#[cfg(has_perf)]
pub(crate) use {affinity::*, fork::*, memory_lock::*, process::*, scheduling::*, thread_exit::*};
