//! Controlling the threads of a command through `ptrace`, and sharing memory with them.

#![cfg_attr(not(has_translator), allow(dead_code, unused_imports))]

mod events;
mod files;
mod gate;
mod job_control;
#[cfg(has_translator)]
mod shared_memory;
mod syscalls;
mod tracee;
#[cfg(has_translator)]
mod userfault;

pub(crate) use events::{ChildSignals, TraceEvent, poll, wait_for_any, wait_for_exec};
pub(crate) use files::has_capabilities;
pub(crate) use gate::StartGate;
pub(crate) use job_control::JobControl;
#[cfg(has_translator)]
pub(crate) use shared_memory::{SegmentId, SharedMemory, SystemVSegment};
pub(crate) use syscalls::{Call, SYS_FUTEX_WAIT, SyscallStop};
pub(crate) use tracee::{Resume, Tracee, UserDispatch, UserRegs};
#[cfg(has_translator)]
pub(crate) use userfault::{WriteFaults, wake_tracer};

#[cfg(has_translator)]
pub(crate) use crate::sys::os::raw::{Mask, mask_of};
