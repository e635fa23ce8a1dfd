//! Event counts in [criterion](https://docs.rs/criterion/0.8) 0.8 benchmarks.
//!
//! An existing suite needs one change: import these three names from here.
//!
//! ```
//! use pmcount::criterion::{Criterion, criterion_group, criterion_main};
//!
//! fn parsing(c: &mut Criterion) {
//!     c.bench_function("parse", |b| b.iter(|| std::hint::black_box("1.5").parse::<f64>()));
//! }
//!
//! criterion_group!(benches, parsing);
//! criterion_main!(benches);
//! ```
//!
//! | Variable | Effect |
//! |---|---|
//! | `PMCOUNT_EVENT` | Counts this event, or the first of this list that can be counted, in place of the one in the code |
//! | `PMCOUNT_STEP_LIMIT` | Sets the [step limit](crate::Builder::step_limit) of a sample |
//! | `PMCOUNT_RESULTS` | Saves the results of this `cargo bench` in that file, for `pmcount diff`. Translated counts are saved by function |
//! | `PMCOUNT_CALLS` | With `1`, saves their [calls](crate::Builder::calls) too |
//!
//! What is counted, the machine's caveats and any floor are noted on standard error.

mod baselines;
mod config;
mod directory;
mod error;
mod failure;
mod format;
mod measurement;
mod recordings;
mod run;
mod saving;

#[doc(hidden)]
pub use ::criterion::criterion_group as __criterion_group;
#[doc(no_inline)]
pub use ::criterion::criterion_main;
#[doc(hidden)]
pub use config::__config_or_exit;
pub use config::{Criterion, config, config_first_of, config_with};
pub use measurement::{EventMeasurement, OpenSample};

/// Like criterion's macro, but a group with no `config` counts instructions.
///
/// It uses the first of `instructions-minus-irqs:u`, `instructions-translated:u`, `instructions:u`
/// and `wall-time` that the machine can count, and prints which. If [`config`](config()) would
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
#[doc(inline)]
pub use __counting_criterion_group as criterion_group;
