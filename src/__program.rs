//! What only the `pmcount` program needs. It is not public API, and may change in any release.

pub use crate::bench::collector::{Collector, rounded, shortfalls, unit_name};
pub use crate::event::catalogue::{Catalogue, Code, Entry, Origin, codes};
pub use crate::host::steady::launch::{Ended, Launch, Placement, Setting, end_like};

/// Whether only a reader can count the event, in a region of its own thread.
pub fn is_counted_only_in_regions(event: crate::event::Event) -> bool {
    event.is_counted_only_in_regions()
}

/// For `pmcount doctor`.
pub mod diagnosis {
    pub use crate::host::diagnosis::*;
}
