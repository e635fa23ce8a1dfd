//! Controlling the threads of a command through `ptrace`, and sharing memory with them.

mod events;
mod files;
mod gate;
mod job_control;
mod shared_memory;
mod tracee;

pub(crate) use events::{Event, poll_any, wait_for_any, wait_for_exec};
pub(crate) use files::has_capabilities;
pub(crate) use gate::Gate;
pub(crate) use job_control::JobControl;
pub(crate) use shared_memory::SharedMemory;
pub(crate) use tracee::{Resume, Tracee};

pub(crate) use crate::sys::os::raw::{Mask, mask_of};
pub(crate) use crate::translate::arch::Registers;
