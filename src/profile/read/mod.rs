//! The reading side: from a file to a timeline, and from that to spans with their counts.

pub(crate) mod amount;
mod decoder;
#[cfg(feature = "measureme")]
mod measureme;
pub(crate) mod parents;
pub(crate) mod profile;
mod span_stack;
mod summary;
pub(crate) mod sums;
mod timeline;

pub use amount::Amount;
pub use profile::{ArgumentValue, Profile, Record, RecordKind};
pub use summary::{LabelSummary, Summary};
pub use timeline::{Activity, ThreadInfo, Warning};
