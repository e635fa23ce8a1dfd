//! The recording side: a handle that all threads share, and a recorder for each.

#[cfg(feature = "tracing")]
mod adapter;
mod calibrate;
mod environment;
mod label;
mod local;
mod profiler;
mod recorder;
mod sink;

pub use label::{Argument, Label};
pub use profiler::{Profiler, Span};
