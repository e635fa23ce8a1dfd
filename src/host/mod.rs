//! The machine that the counts are taken on, and making it steadier.

#[cfg(feature = "cli")]
pub(crate) mod diagnosis;
pub(crate) mod steady;
#[cfg(feature = "cli")]
pub(crate) mod witness;

pub use steady::{Measure, Outcome, Steadied, Steady};
