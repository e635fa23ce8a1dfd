//! The results of `pmcount bench`.

use std::num::NonZeroU64;

use super::command::{RunSnapshot, Translated};
use super::launch::{Setting, record_of};
use crate::bench::event_summary::EventSummary;
use crate::bench::machine::Machine;
use crate::bench::mean::{self, Mean};
use crate::bench::origin::Stamp;
use crate::bench::summary::Summary;
use crate::event::Event;
use crate::functions::Functions;
use crate::host::steady::record::Measures;

/// The most iterations that a mean needs.
pub const ENOUGH_ITERATIONS: u64 = mean::ENOUGH_ITERATIONS;
/// How many samples of a count that varies give its noise.
pub const SAMPLES_FOR_NOISE: usize = mean::STRETCHES;

/// The instructions after which a benchmark needs no more iterations.
pub fn long_count() -> u64 {
    mean::long_count(Event::INSTRUCTIONS_TRANSLATED)
}

/// Consecutive iterations of a benchmark, from one run of its program.
pub struct BenchmarkSample {
    /// The run.
    pub run: Translated,
    /// What the iterations executed.
    pub addresses: RunSnapshot,
    /// How many there were.
    pub iterations: NonZeroU64,
}

/// The result of the samples together. `id` is a package, a target and a name. A function that
/// `is_own` keeps its count where it was inlined.
pub fn counted_benchmark(
    id: [&str; 3],
    events: &[Event],
    samples: &[BenchmarkSample],
    settings: &[Setting],
    is_own: impl Fn(&str) -> bool,
) -> Option<Summary> {
    let mut summary = Summary {
        runs: samples.len() as u64,
        machine: Some(Machine {
            fixed_cpu: samples.first()?.run.fixed_cpu().map(str::to_owned),
            ..Machine::here(events.iter().copied(), record_of(settings))
        }),
        ..named(id)
    };
    for (at, &event) in events.iter().enumerate() {
        let of_sample = |it: &BenchmarkSample| {
            Some(
                it.run
                    .functions_in(&it.addresses, event)?
                    .over(it.iterations),
            )
        };
        let parts: Vec<Functions> = samples.iter().map(of_sample).collect::<Option<_>>()?;
        let means = Vec::from_iter(
            parts
                .iter()
                .map(|it| it.total() as f64 / it.iterations() as f64),
        );
        let functions = parts.into_iter().reduce(|sum, part| sum.plus(&part))?;
        let mean = Mean {
            total: functions.total(),
            iterations: NonZeroU64::new(functions.iterations())?,
            noise: mean::noise_of(&means),
        };
        summary
            .events
            .extend(Summary::from_iterations("", event, &means).events);
        summary = (summary.with_mean(at, Some(mean))).with_functions(
            at,
            functions.with_inlined(&is_own),
            false,
        );
    }
    Some(summary)
}

/// A result that has no value, and passes no gate.
pub fn uncounted_benchmark(id: [&str; 3], events: &[Event], reason: &str) -> Summary {
    Summary {
        runs: 1,
        events: events
            .iter()
            .map(|&it| EventSummary::without_value(it, reason))
            .collect(),
        unfinished: Some(reason.to_owned()),
        machine: None,
        ..named(id)
    }
}

/// What results say of this machine.
pub fn machine_description() -> String {
    format!("{:?}", Machine::here([], Measures::in_force()))
}

fn named([package, target, name]: [&str; 3]) -> Summary {
    Summary {
        package: Some(package.to_owned()),
        target: Some(target.to_owned()),
        stamp: Stamp::Known(None),
        ..Summary::of_series(name.to_owned(), &[], Vec::new())
    }
}
