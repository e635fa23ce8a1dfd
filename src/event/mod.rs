//! Events, and what is opened or run in order to count them.
//!
//! To add an event with a fixed name, start in `source.rs`.

pub(crate) mod cache;
mod constants;
pub(crate) mod definition;
pub(crate) mod encoding;
mod lacking;
pub(crate) mod names;
pub(crate) mod source;
#[cfg(test)]
mod tests;

pub use definition::{Event, Unit};
pub(crate) use encoding::{Encoding, Pmu};
pub use names::IntoEvents;
pub(crate) use names::{Braces, collect, collect_grouped};
pub(crate) use source::{Instrument, Recipe, Resource, Subtrahend};

pub(crate) use crate::translate::weights::Quantity;
