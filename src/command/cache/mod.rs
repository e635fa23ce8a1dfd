//! A traced thread's code cache. This process writes it, and the thread runs it.

mod copies;
mod index;
mod leaving;
mod segment;
mod source;

pub(super) use copies::Cache;
pub(super) use leaving::Trapped;
pub(super) use segment::Segment;
pub(super) use source::Surroundings;
