//! The host of a region: mapping generated code in this process, running it, and coming back.
//!
//! `guard` is the way in. It takes a translator from the `pool` and makes the `switch` to its cache.
//! Translated code calls the `dispatcher` for a block that has no copy, and for the `syscalls` that
//! could make a copy stale or start a task. `handlers` shows signal handlers the program's own state.
//! An `attribution` also finds out where the instructions went, from the `ledger` of each translator.

pub(super) mod attribution;
mod dispatcher;
mod ending;
mod family;
pub(super) mod guard;
mod handlers;
mod host;
pub(super) mod ledger;
mod pages;
mod plots;
mod pool;
pub(super) mod process;
mod switch;
mod syscalls;
mod watched;

pub(crate) use host::ALLOCATORS;
