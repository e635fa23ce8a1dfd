//! What the user asks for: events, options and a target.

pub(crate) mod choice;
pub(crate) mod environment;
mod options;

pub(super) use choice::ListMeaning;
pub(crate) use options::Reach;
pub use options::Target;
pub(super) use options::{HandleKind, Options, RequestedEvent};
