//! Events, and what is opened or run in order to count them.
//!
//! To add an event with a fixed name, start in `source.rs`.

mod cache;
mod constants;
mod definition;
mod encoding;
mod generic;
mod lacking;
mod levels;
mod named;
mod names;
mod recipe;
mod source;
#[cfg(test)]
mod tests;

pub use definition::{Event, Unit};
pub(crate) use encoding::{Encoding, Pmu};
pub use names::IntoEvents;
#[cfg(feature = "cli")]
pub(crate) use names::catalogue;
pub(crate) use names::{Braces, collect, collect_grouped};
#[cfg(feature = "cli")]
pub(crate) use recipe::Resource;
pub(crate) use recipe::{Instrument, Recipe, Subtrahend};

pub(crate) use crate::translate::weights::Quantity;
