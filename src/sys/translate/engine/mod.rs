//! The translator's unsafe half: mapping generated code, running it, and coming back.
//!
//! `guard` is the way in. It takes a `translator` from the `pool` and makes the `switch` to its
//! `cache`. Translated code calls the `dispatcher` for a block that has no copy, and for the
//! `syscalls` that could make a copy stale or start a task.

mod address_map;
mod by_address;
mod cache;
mod code_pages;
mod context;
mod dispatcher;
mod family;
pub(super) mod guard;
mod mapped;
mod pool;
mod process;
mod procfs;
mod source;
mod switch;
mod syscalls;
mod translator;

use super::{Obstacle, Request, Stop, Totals};
