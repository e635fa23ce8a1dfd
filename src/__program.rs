//! What only the `pmcount` program needs. It is not public API, and may change in any release.

pub use crate::bench::collector::{Collector, rounded, shortfalls, unit_name};
pub use crate::event::catalogue::{Catalogue, Code, Entry, Origin, codes};
pub use crate::host::steady::launch::{Ended, Launch, Placement, Setting, end_like};

/// Whether only a reader can count the event, in a region of its own thread.
pub fn is_counted_only_in_regions(event: crate::event::Event) -> bool {
    event.is_counted_only_in_regions()
}

/// Whether the event stands still outside user mode.
pub fn counts_only_user_mode(event: crate::event::Event) -> bool {
    event.counts_only_user_mode()
}

/// An error's message without the event's name, so that equal reasons compare equal.
pub fn reason(error: &crate::error::Error) -> String {
    (error.cause().reason()).unwrap_or_else(|| error.to_string())
}

/// Like [`reason`], and also without a remedy that only a programmer could apply.
pub fn finding(error: &crate::error::Error) -> String {
    error.cause().finding().unwrap_or_else(|| reason(error))
}

/// For `pmcount doctor`.
pub mod diagnosis {
    pub use crate::host::diagnosis::*;
}
