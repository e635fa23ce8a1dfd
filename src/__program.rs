//! What only the `pmcount` program needs. It is not public API, and may change in any release.

pub use crate::bench::collector::{Collector, failure, shortfalls, unit_name};
pub use crate::bench::differences::{has_machine, machine_differences};
pub use crate::bench::event_summary::unit_spelling;
pub use crate::bench::table::{event_cells, metric_cell};
pub use crate::profile::read::RunningTotal;
pub use crate::profile::read::program::{Ancestor, ancestors, running_totals, select_labels};
pub use crate::text::{Align, Escaped, Grouped, aligned, counted, needs_escape, rounded};

pub use crate::command::{CommandTranslator, Translated, TranslationOptions};
use crate::error::Error;
use crate::event::Event;
pub use crate::event::catalogue::{Catalogue, Code, Entry, Origin, codes};
pub use crate::functions::call_path::marking_recursion;
pub use crate::host::steady::launch::{Ended, Execute, Launch, Placement, Setting, end_like};
pub use crate::sys::launch::{defer_interruptions, interruption};

/// Whether only a reader can count the event, in a region of its own thread.
pub fn is_counted_only_in_regions(event: Event) -> bool {
    event.is_counted_only_in_regions()
}

/// Whether the event stands still outside user mode.
pub fn counts_only_user_mode(event: Event) -> bool {
    event.counts_only_user_mode()
}

/// An error's message without the event's name, so that equal reasons compare equal.
pub fn reason(error: &Error) -> String {
    (error.as_cause().reason()).unwrap_or_else(|| error.to_string())
}

/// Like [`reason`], and also without a remedy that only a programmer could apply.
pub fn finding(error: &Error) -> String {
    error.as_cause().finding().unwrap_or_else(|| reason(error))
}

/// For `pmcount doctor`.
pub mod diagnosis {
    pub use crate::host::diagnosis::*;
}
