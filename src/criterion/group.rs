//! Criterion's own macro, with a configuration that counts.

use std::process;

pub use ::criterion::criterion_group as __criterion_group;

use super::{Criterion, config_first_of};

/// The exact counts come first, and a clock last, so that a suite runs on any machine.
const EVENTS: &str = "instructions-minus-irqs:u,instructions-translated:u,instructions:u,wall-time";

/// Like criterion's macro, but a group with no `config` counts instructions.
///
/// It uses the first of `instructions-minus-irqs:u`, `instructions-translated:u`, `instructions:u`
/// and `wall-time` that the machine can count, and prints which. If [`config`](super::config) would
/// give an error, it prints that and exits with status 1.
#[doc(hidden)]
#[macro_export]
macro_rules! __counting_criterion_group {
    ($name:ident, $($target:path),+ $(,)*) => {
        $crate::criterion::__criterion_group! {
            name = $name;
            config = $crate::criterion::__config_or_exit();
            targets = $($target),+
        }
    };
    ($($with_config:tt)*) => {
        $crate::criterion::__criterion_group! { $($with_config)* }
    };
}
pub use __counting_criterion_group as criterion_group;

/// The macro's configuration.
pub fn __config_or_exit() -> Criterion {
    config_first_of(EVENTS).unwrap_or_else(|error| {
        eprintln!("pmcount: error: {error}");
        process::exit(1)
    })
}
