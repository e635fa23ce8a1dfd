//! Counts, and the plain values that qualify them.

pub(crate) mod calibration;
mod caveat;
mod counts;
mod path;
mod value;

pub use caveat::Caveat;
pub use counts::{Counts, CountsIter};
pub use path::{Fallback, ReadPath};
pub use value::Count;
pub(super) use value::Times;

pub use crate::sys::Missing;
