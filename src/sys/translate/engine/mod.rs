//! The translator's unsafe half: mapping generated code, running it, and coming back.
//!
//! `guard` is the way in. It takes a `translator` from the `pool` and makes the `switch` to its
//! `cache`. Translated code calls the `dispatcher` for a block that has no copy, and for the
//! `syscalls` that could make a copy stale or start a task. An `attribution` also finds out where
//! the instructions went, from the `ledger` of each translator.

mod address_map;
pub(super) mod attribution;
mod block_counters;
mod cache;
mod call_stack;
mod call_tree;
mod code_pages;
mod context;
mod dispatcher;
pub(super) mod executions;
mod family;
pub(super) mod guard;
mod ledger;
mod mapped;
pub(super) mod objects;
mod pool;
mod process;
mod procfs;
mod source;
mod switch;
mod syscalls;
mod translator;

use super::{MAX_CALL_PATHS, Obstacle, Request, Stop, Totals, TracedPath};
