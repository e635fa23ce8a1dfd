//! What the program needs in order to start a command and stand in for it.

#[cfg(not(has_perf))]
mod absent;
mod account;
#[cfg(has_perf)]
mod aslr;
#[cfg(has_perf)]
mod filter;
#[cfg(has_perf)]
mod listener;
#[cfg(has_perf)]
mod pipes;
#[cfg(has_perf)]
mod signals;
#[cfg(has_perf)]
mod task_log;
#[cfg(has_perf)]
mod usage;

#[cfg(not(has_perf))]
pub use absent::*;
pub(crate) use account::TaskRecord;
pub use account::{Followed, Usage};
#[cfg(has_perf)]
pub(crate) use {aslr::*, filter::NotifiedCall, listener::*, task_log::*};
#[cfg(has_perf)]
pub use {pipes::*, signals::*, usage::*};
