//! The machine that the counts are taken on, and making it steadier.

pub(crate) mod steady;

pub use steady::{Measure, Outcome, Steadied, Steady};
