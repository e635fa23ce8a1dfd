//! Reading counters from user space, with `rdpmc` on x86-64 and `mrs` on arm64.

#[cfg(not(has_user_reads))]
mod absent;
mod arch;
mod epoch;
mod fence;
#[cfg(has_user_reads)]
mod registers;
mod relay;
mod request;
mod routine;
mod snapshot;
mod split;
#[cfg(has_user_reads)]
mod state;

#[cfg(not(has_user_reads))]
pub(crate) use absent::PmuRegisters;
pub(crate) use arch::{SPIN_INSTRUCTIONS, spin};
pub(crate) use epoch::Epoch;
pub use fence::Fence;
#[cfg(has_user_reads)]
pub(crate) use registers::PmuRegisters;
pub(crate) use relay::{EndReceiver, Receiver, Relay};
pub(crate) use request::{Constant, MapFailure, Member};
pub(crate) use routine::{Readable, Routine};
pub(crate) use snapshot::{MAX_VALUES, Snapshot, Stamp};
pub(crate) use split::SplitStamp;
