//! The engines that count with no PMU: single-stepping and translation.

mod attributor;
mod engine;
mod stepper;
mod totals;
mod translator;

pub(super) use attributor::NoFunctions;
#[cfg(feature = "criterion")]
pub(crate) use attributor::OpenRecording;
pub(crate) use attributor::{Attributor, Recording};
pub(crate) use engine::{Activation, Engine};
