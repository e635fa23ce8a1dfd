//! Where a region's translated instructions went: by function, by source line and by call path.
//!
//! [`Reader::measure_functions`](crate::Reader::measure_functions) gives the [`Functions`] of one
//! region. Repeats and criterion benchmarks keep them in their results, as
//! [`EventSummary::functions`](crate::bench::EventSummary::functions).

mod bracket;
pub(crate) mod call_path;
#[cfg(feature = "serde")]
mod format;
pub(crate) mod function;
mod list;
#[cfg(not(has_translator))]
mod no_resolve;
pub(crate) mod own;
#[cfg(has_translator)]
mod resolve;
pub(crate) mod source_file;

pub use crate::translate::weights::Cost;
pub(crate) use bracket::Bracket;
pub use call_path::CallPath;
pub use function::{Function, Line};
pub use list::Functions;
#[cfg(not(has_translator))]
pub(crate) use no_resolve::{boundaries, find_allocators, resolve};
#[cfg(all(has_translator, feature = "debuginfo"))]
pub(crate) use resolve::frames::FrameTable;
#[cfg(has_translator)]
pub(crate) use resolve::{
    CodeFile, FileOffset, Landmarks, boundaries, find_allocators, of_files, resolve,
};
