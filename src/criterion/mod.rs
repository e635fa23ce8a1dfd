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
//! | `PMCOUNT_STEP_LIMIT` | Sets the [step limit](crate::Builder::step_limit) of an iteration |
//! | `PMCOUNT_RESULTS` | Saves the results of this `cargo bench` in that file, for `pmcount diff`. Translated counts are saved by function |
//! | `PMCOUNT_CALLS` | With `1`, saves their [calls](crate::Builder::trace_calls) too |
//!
//! What is counted, the machine's caveats and any floor are noted on standard error.
//!
//! # Iterations
//!
//! User-mode instructions, branches and faults get samples of 1, 2, 4 and more iterations, up to a
//! number that depends on counts alone. The first is a warm-up and the last is not counted, and the
//! figure is the mean of the rest. That needs the argument `--bench`, which `cargo bench` gives. Without
//! it, and for other events, criterion chooses the iterations by the clock.
//!
//! The mean covers up to 2,046 iterations. A benchmark stops earlier once it has run 250 million
//! instructions, so a long one is counted in only six. Faults are the mean of 14. These events ignore
//! `sample_size` and `warm_up_time`. The noise of a count that varies is six standard errors, taken from
//! the means of its last four samples.
//!
//! # Other threads
//!
//! A benchmark counts the threads that it starts. For a translated event, everything from the first
//! `config` call on runs translated, so a pool that starts in any set-up is counted too. A result that
//! lacks the work of another thread or of a child [says so](crate::bench::Summary::uncounted).
//!
//! With [`Target::ThisProcess`](crate::Target::ThisProcess) in the builder of [`config_with`], the kernel
//! counts every thread from the start, so translated and stepped events are refused. Such counts keep
//! criterion's sampling and have baselines of their own. They include whatever other threads do
//! meanwhile, and the cost of a `read(2)` for each thread in each sample or batch.
//!
//! # What a count includes
//!
//! The least that an empty region counted is subtracted from each sample or batch. That is exact for
//! instructions and branches; for cycles and clocks, its noise remains. Criterion's own code stays in:
//! the loop and the drop of the result for `iter`, the moves of input and output for `iter_batched`,
//! and the `Vec`s that hold a batch of several. Throughput is per event, so more is better.
//!
//! While instructions or branches are counted, up to 65,536 free chunks of glibc's heap are set aside.
//! `malloc` then runs the same instructions whatever ran before, though more than with a warm cache.
//! Counts can still vary with another allocator, off the main thread, or when an iteration allocates
//! over 100 KB. Buffers that are allocated before `iter` get the same alignment in every run, though
//! the first sample's can differ from the others'.
//!
//! Criterion drops a benchmark with a sample of 0, so it is given 2⁻⁴⁰ instead. That prints as 0 and is
//! saved as 0. A percentage against it means nothing, nor does a change between two such zeros.
//!
//! # Baselines and plots
//!
//! Baselines are kept for each event, in `target/criterion/pmcount/EVENT/` or under `CRITERION_HOME`.
//! A run that finds another process using that folder takes `EVENT-2/` instead, and says so.
//! Plots are off except for clocks, because criterion panics when it plots equal samples.
//! `--plotting-backend` turns them on again, with that risk. cargo-criterion keeps baselines and plots
//! of its own, so use `cargo bench`.
//!
//! Criterion finds a baseline by the first 64 bytes of each part of a name, and reads `?"/\*<>:|^` as
//! `_`. If benchmarks from different groups or targets share a baseline that way, the run exits with 1
//! and names them. That is only a warning if their names are equal, or if one is from an earlier run.
//! Saved results are right in either case.
//!
//! # Saved results
//!
//! The file has figures per iteration, and a relative path starts where Cargo was run. It holds the
//! benchmarks of one Cargo command, or of one process if there is no Cargo, and the next run
//! empties it. Results are added when a `Criterion` is dropped, with their package and target. Their
//! names come from criterion's own files, so nothing is saved with `--discard-baseline`,
//! `--load-baseline` or cargo-criterion.
//!
//! The results are marked `unfinished` until every target that uses this module has exited with 0.
//!
//! A benchmark with no value is saved with its reason, under the name that criterion prints, which is
//! cut at 100 bytes. Under `cargo test`, `--profile-time` and cargo-criterion the reason has no name.
//! The process exits with 1 at its end, so Cargo needs `--no-fail-fast` to go on to other targets.

mod baselines;
mod benchmark;
mod config;
mod directory;
mod doubling;
mod error;
mod failure;
mod format;
mod measurement;
mod meter;
mod results_file;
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
