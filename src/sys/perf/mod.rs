//! A perf event descriptor, and the request that opens it.

#[cfg(not(has_perf))]
mod absent;
#[cfg(has_perf)]
mod descriptor;
mod request;

#[cfg(not(has_perf))]
pub(crate) use absent::EventFd;
#[cfg(has_perf)]
pub(crate) use descriptor::EventFd;
#[cfg(has_user_reads)]
pub(super) use descriptor::enable;
pub(crate) use request::{Attributes, Inherit, Modifiers, PerfTarget};
