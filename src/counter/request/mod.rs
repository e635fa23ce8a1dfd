//! What the user asks for: events, options and a target.

pub(crate) mod choice;
pub(crate) mod environment;
mod options;
mod target;

pub(super) use choice::Choice;
pub(super) use options::{HandleKind, Options, RequestedEvent};
pub(crate) use target::Reach;
pub use target::Target;
