//! A traced thread's code cache. This process writes it, and the thread runs it.

mod contents;
mod copies;
mod index;
mod leaving;
mod linking;
mod nearby;
mod path;
mod segment;
mod slots;
mod source;
mod trap;

pub(super) use contents::Need;
pub(super) use copies::Cache;
pub(super) use leaving::Trapped;
pub(super) use segment::Segment;
pub(super) use source::Surroundings;
