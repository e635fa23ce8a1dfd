//! The recording side: a handle that all threads share, and a recorder for each.

mod adapter;
mod calibrate;
mod entries;
pub(crate) mod global;
mod label;
mod local;
mod pause;
mod profiler;
mod queries;
mod recorder;
mod retraction;
mod sink;
mod thread_start;
mod uncounted;
mod unrecorded;

pub use global::Installed;
pub use label::{Argument, Label};
pub use profiler::{Profiler, Span};
pub use queries::ParentSpan;
