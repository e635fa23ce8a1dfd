//! Containers for hot paths, where a lock or an allocation would cost too much, or a fork could leave a
//! lock held.
//!
//! This folder uses only `std`, so `.ci/run miri` can build it as a crate of its own.

mod inline_vec;
mod interner;
mod rc_slot;
mod record_buffer;

pub(crate) use inline_vec::InlineVec;
pub(crate) use interner::Interner;
pub(crate) use rc_slot::{RcSlot, drop_unless_last};
pub(crate) use record_buffer::{
    Full, MAX_RECORD_VALUES, RecordBuffer, RecordConsumer, words_as_bytes,
};
