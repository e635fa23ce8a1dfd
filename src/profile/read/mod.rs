//! The reading side: from a file to a timeline, and from that to spans with their counts.

pub(crate) mod amount;
mod decoder;
#[cfg(feature = "measureme")]
mod measureme;
mod parents;
mod profile;
#[cfg(feature = "cli")]
pub(crate) mod program;
mod selection;
mod span_stack;
mod summary;
#[allow(dead_code, reason = "only the program merges rows")]
pub(crate) mod sums;
mod timeline;

pub use amount::Amount;
pub use profile::{ArgumentValue, Profile, Record, RecordKind};
pub use summary::{LabelSummary, Summary};
pub use timeline::{Activity, EventInfo, ThreadInfo, Warning};
