//! System calls, the mapped page and assembly. All of the crate's `unsafe` is here.

#![allow(unsafe_code)]

#[cfg(has_user_reads)]
#[macro_use]
mod assembly;

mod epoch;
mod errno;
#[cfg(feature = "criterion")]
pub(crate) mod exit;
mod fence;
#[cfg(feature = "criterion")]
mod heap;
#[cfg(feature = "criterion")]
pub(crate) mod held_output;
mod intern;
#[cfg_attr(not(all(has_perf, feature = "libpfm")), path = "no_libpfm.rs")]
pub(crate) mod libpfm;
mod record_buffer;
mod region;
mod request;
mod routine;
mod slot;
pub(crate) mod translate;

#[cfg(has_perf)]
mod affinity;
#[cfg(has_perf)]
mod fork;
#[cfg(has_perf)]
mod memory;
#[cfg(has_perf)]
mod perf;
#[cfg(has_perf)]
mod process;
#[cfg(has_perf)]
mod thread_exit;
#[cfg(not(has_perf))]
mod unsupported;

#[cfg_attr(linux_x86_64, path = "x86_64.rs")]
#[cfg_attr(linux_aarch64, path = "aarch64.rs")]
#[cfg_attr(not(has_user_reads), path = "portable.rs")]
mod arch;
#[cfg(linux_x86_64)]
mod raw;
#[cfg_attr(not(has_user_reads), path = "no_registers.rs")]
mod registers;
#[cfg(linux_x86_64)]
mod signal_lock;
#[cfg(has_user_reads)]
mod state;
#[cfg_attr(not(linux_x86_64), path = "no_step.rs")]
mod step;

#[cfg(feature = "cli")]
#[cfg_attr(not(has_perf), path = "no_launch.rs")]
pub(crate) mod launch;
#[cfg_attr(not(has_perf), path = "no_steady.rs")]
pub(crate) mod steady;

pub(crate) use arch::{SPIN_INSTRUCTIONS, spin};
pub(crate) use epoch::{Epoch, Gap};
pub(crate) use errno::Errno;
pub use fence::Fence;
pub(crate) use intern::Interner;
pub(crate) use record_buffer::{Full, RecordBuffer, Spool, words_as_bytes};
pub(crate) use region::{Ran, Region, run_inside};
pub(crate) use registers::Registers;
pub(crate) use request::{Attributes, Constant, Inherit, Lane, MapFailure, Scope};
pub(crate) use routine::{FirstRead, MAX_VALUES, Routine, Snapshot, Source, Stamp};
pub(crate) use slot::RcSlot;
pub(crate) use step::{Stepping, steps};

#[cfg(not(has_perf))]
pub(crate) use unsupported::{
    EventFd, ProcessMark, allow_cpus, allowed_cpus, at_thread_exit, descriptor_limit,
    file_size_limit, monotonic_nanos, thread_id, try_lock, unlock,
};
#[cfg(has_perf)]
pub(crate) use {
    affinity::{allow_cpus, allowed_cpus},
    fork::ProcessMark,
    perf::EventFd,
    process::{descriptor_limit, file_size_limit, monotonic_nanos, thread_id, try_lock, unlock},
    thread_exit::at_thread_exit,
};

#[cfg(feature = "criterion")]
pub(crate) use heap::Ballast;
