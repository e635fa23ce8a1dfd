//! The engines that count with no PMU: single-stepping and translation.

mod attributor;
mod enclosure;
mod engine;
mod stepper;
mod totals;
mod translator;

pub(super) use attributor::NoFunctions;
pub(crate) use attributor::{Attributor, Recording};
pub(crate) use enclosure::{Enclosed, Enclosure};
pub(crate) use engine::{Activation, Engine};
#[cfg(feature = "criterion")]
pub(crate) use {attributor::OpenRecording, engine::Suspended};
