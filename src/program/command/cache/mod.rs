//! The code caches of traced threads, and their memory.

mod answers;
mod board;
mod calls;
mod journaled;
mod segment;
mod source;
mod spares;
mod thread_cache;
mod worker;

pub(super) use board::Board;
pub(super) use segment::Segment;
pub(super) use source::{Change, Stop};
pub(super) use spares::{keep_spares, take_spares};
pub(super) use thread_cache::{ProcessKind, SharedCache, ThreadCache};
pub(super) use worker::{dismiss_workers, note_stop};
