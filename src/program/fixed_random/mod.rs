//! Repeatable answers to `getrandom`, and repeatable bytes at a program's start.
//!
//! Each thread has a series of its own. Its bytes depend only on that series and on how many requests
//! of the same kind it has made. So they do not depend on how threads and processes interleave, nor on
//! which thread happens to seed some other library, and a caller that retries gets new ones.

#[cfg(not(has_perf))]
mod absent;
#[cfg(has_perf)]
mod cargo;
#[cfg(has_perf)]
mod family;
#[cfg(has_perf)]
mod series;
#[cfg(has_perf)]
mod server;

#[cfg(not(has_perf))]
pub(super) use absent::{Listener, install, serve};
#[cfg(has_translator)]
pub(super) use server::is_in_force;
#[cfg(has_perf)]
pub(super) use {
    crate::sys::launch::Listener,
    server::{install, serve},
};
