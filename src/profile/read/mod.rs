//! The reading side: from a file to a timeline, and from that to spans with their counts.

mod amount;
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
mod timeline;

pub use amount::Amount;
#[cfg(feature = "cli")]
pub use amount::RunningTotal;
pub use profile::{ArgumentValue, Profile, Record, RecordKind};
pub use summary::{LabelSummary, Summary};
pub use timeline::{Activity, EventInfo, ThreadInfo, Warning};
