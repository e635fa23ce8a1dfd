//! The modelled CPU: accesses and branches go in, and incidents come out. docs/models.md describes it.
//!
//! It knows nothing of code or of copies. What each incident costs is in [`weights`](super::weights).

mod memory;
mod predictor;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use memory::{LINE_BYTES, MemoryModel};
pub(crate) use predictor::Predictor;
