//! Containers for the profiler's hot path, where a lock would cost too much or a fork could leave it held.

mod interner;
mod rc_slot;
mod record_buffer;

pub(crate) use interner::Interner;
pub(crate) use rc_slot::RcSlot;
pub(crate) use record_buffer::{Full, RecordBuffer, Spool, words_as_bytes};
