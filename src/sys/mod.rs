//! System calls, mapped pages and assembly. All of the crate's `unsafe` is here.
//!
//! Each folder has the same interface on every platform. Its `mod.rs` picks the real implementation
//! or the stand-in in `absent.rs`.

#![allow(unsafe_code)]

mod collections;
pub(crate) mod libpfm;
mod missing;
mod os;
mod perf;
pub(crate) mod procfs;
#[cfg(feature = "cli")]
mod program;
mod rdpmc;
mod region;
mod step;
#[cfg(linux_x86_64)]
mod step_state;
pub(crate) mod translate;

pub(crate) use collections::{
    Full, InlineVec, Interner, RcSlot, RecordBuffer, RecordConsumer, drop_unless_last,
    words_as_bytes,
};
pub use missing::Missing;
pub(crate) use os::*;
pub(crate) use perf::{Attributes, EventFd, Inherit, Modifiers, PerfTarget};
#[cfg(feature = "cli")]
pub(crate) use program::*;
pub use rdpmc::Fence;
pub(crate) use rdpmc::{
    Constant, EndReceiver, Epoch, MAX_VALUES, MapFailure, Member, PmuRegisters, Readable, Receiver,
    Relay, Routine, SPIN_INSTRUCTIONS, Snapshot, SplitStamp, Stamp, spin,
};
pub(crate) use region::{Ran, Region, run_inside};
pub(crate) use step::{Stepping, steps};

const _: () = assert!(MAX_VALUES <= collections::MAX_RECORD_VALUES);
