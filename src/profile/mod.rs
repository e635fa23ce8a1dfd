//! Recording spans to a file, and reading them back.
//!
//! A [`Profiler`] writes a profile, which the `pmcount` program reports on. [`Profile`] reads one
//! from your own code, record by record or as a [`Summary`] for each label.

mod error;
mod format;
pub(crate) mod hasher;
pub(crate) mod read;
pub(crate) mod record;

pub use format::EventInfo;
pub use read::{
    Activity, Amount, ArgumentValue, LabelSummary, Profile, Record, RecordKind, Summary,
    ThreadInfo, Warning,
};
pub use record::{Argument, Installed, Label, ParentSpan, Profiler, Span};
