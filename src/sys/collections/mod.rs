//! Containers for the profiler's hot path, where a lock would cost too much or a fork could leave it held.
//!
//! This folder uses only `std`, so `.ci/run miri` can build it as a crate of its own.

mod interner;
mod rc_slot;
mod record_buffer;

pub(crate) use interner::Interner;
pub(crate) use rc_slot::RcSlot;
pub(crate) use record_buffer::{
    Full, MAX_RECORD_VALUES, RecordBuffer, RecordConsumer, words_as_bytes,
};
