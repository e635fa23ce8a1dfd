//! The engines that count with no PMU: single-stepping and translation.

mod attributor;
mod enclosure;
mod engine;

pub(super) use attributor::NoFunctions;
pub(crate) use attributor::{Attributor, OpenRecording, Recording};
pub(crate) use enclosure::{Enclosed, Enclosure};
pub(crate) use engine::{Activation, Engine, Suspended};
