//! What the program needs in order to start a command and stand in for it.

#[cfg(not(has_perf))]
mod absent;
#[cfg(has_perf)]
mod aslr;
#[cfg(has_perf)]
mod listener;
#[cfg(has_perf)]
mod signals;

#[cfg(not(has_perf))]
pub use absent::*;
#[cfg(has_perf)]
pub use signals::*;
#[cfg(has_perf)]
pub(crate) use {aslr::*, listener::*};
