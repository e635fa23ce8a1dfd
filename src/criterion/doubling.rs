//! Making criterion run a number of iterations that depends on counts alone.
//!
//! Criterion chooses iterations by the clock, except in its quick mode. There it doubles them from
//! sample to sample, until two samples in a row agree and 100 ms have passed, and it reports those
//! two. So we answer 0, which agrees with nothing, until enough has been counted. Then we answer with
//! the mean of all the samples, and with the same again for one closing sample that is not counted.
//!
//! Criterion also stops when a `measurement_time` has passed. It then has a 0 among its two samples,
//! and drops the benchmark as it does one that has no value.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};
use std::{env, thread};

use super::format::FLOOR;
use crate::bench::mean::{self, ENOUGH_ITERATIONS, Mean, STRETCHES};
use crate::event::Event;
use crate::sys;

const SHORTEST_BENCHMARK: Duration = Duration::from_millis(101);
/// Criterion's test of agreement squares it, which gives 0. So it agrees with a sample of 0.
const VANISHING: f64 = 1e-200;
/// Faults do not tell how long a benchmark is, so every one may be long.
const MOST_ITERATIONS_OF_FAULTS: u64 = 8;
/// One iteration of this many times a long benchmark's count is enough by itself.
const HUGE: u64 = 10;
/// A count that varies gets this many times as much, to measure its noise.
const FOR_NOISE: u64 = 4;

/// Whether the command line has criterion sample its benchmarks, and not list, test or profile them.
pub(super) fn is_sampling() -> bool {
    let has = |option: &str| {
        env::args_os().any(|it| it.to_str().and_then(|it| it.split('=').next()) == Some(option))
    };
    has("--bench") && !["--test", "--list", "--profile-time"].into_iter().any(has)
}

/// A `Criterion` in quick mode, which only the command line can turn on.
pub(super) fn quick_criterion() -> Option<criterion::Criterion> {
    let mut criterion = None;
    let configure = || criterion = Some(criterion::Criterion::default().configure_from_args());
    (is_sampling() && sys::with_only_argument(c"--quick", configure)).then_some(())?;
    // With no `--bench` criterion has chosen to test, which this undoes.
    Some(
        criterion?
            .profile_time(None)
            .measurement_time(Duration::MAX),
    )
}

/// The samples of one benchmark.
pub(super) struct Doubling {
    event: Event,
    counts_work: bool,
    started: Instant,
    /// The iterations of the sample that is being taken.
    iterations: u64,
    /// The iterations and the count of each sample that is in the mean.
    samples: Vec<(u64, u64)>,
    cost: u64,
    stage: DoublingStage,
}

#[derive(Clone, Copy, PartialEq)]
enum DoublingStage {
    Counting,
    /// The answer for the closing sample.
    Closing(f64),
    Ended,
}

/// What is known of a sample beside its count.
pub(super) struct Circumstances {
    /// How much it ran, in counts, with its set-up if that is known.
    pub cost: u64,
    pub varies: bool,
    /// Whether the result will pass no gate, however many iterations it has.
    pub is_futile: bool,
}

impl Doubling {
    /// `counts_work` says whether the event rises with the work done.
    pub fn new(event: Event, counts_work: bool) -> Self {
        Self {
            event,
            counts_work,
            started: Instant::now(),
            iterations: 1,
            samples: Vec::new(),
            cost: 0,
            stage: DoublingStage::Counting,
        }
    }

    pub fn iterations(&self) -> u64 {
        self.iterations
    }

    pub fn is_counting(&self) -> bool {
        self.stage == DoublingStage::Counting
    }

    pub fn has_ended(&self) -> bool {
        self.stage == DoublingStage::Ended
    }

    /// Whether the next sample replaces those so far. The first iteration is only a warm-up.
    pub fn starts_afresh(&self) -> bool {
        matches!(self.samples[..], [] | [(1, _)])
    }

    /// Leaves this sample and those before it out of the mean. Returns the answer for criterion.
    pub fn skip(&mut self) -> f64 {
        self.samples.clear();
        self.iterations *= 2;
        0.0
    }

    /// Returns the answer for criterion.
    pub fn add(&mut self, count: u64, circumstances: &Circumstances) -> f64 {
        if self.starts_afresh() {
            (self.samples, self.cost) = (Vec::new(), 0);
        }
        let iterations = self.iterations;
        self.samples.push((iterations, count));
        self.cost = self.cost.saturating_add(circumstances.cost);
        self.iterations *= 2;
        let is_huge = count / iterations >= HUGE * mean::long_count(self.event);
        let mean = self
            .mean(false)
            .map_or(0.0, |it| it.total as f64 / it.iterations.get() as f64);
        // With few digits the answer survives criterion's baseline file, and so equals itself next time.
        let answer = (mean * iterations as f64 * 64.0).round() / 64.0;
        let answer = answer.max(FLOOR * iterations as f64);
        if iterations == 1 {
            // It may outlast a `measurement_time`, and is then all that there is.
            return if is_huge { answer } else { 0.0 };
        }
        let (long_count, fewest_samples) = match circumstances.varies {
            true => (FOR_NOISE * mean::long_count(self.event), 3),
            false => (mean::long_count(self.event), 2),
        };
        let most_iterations = match self.counts_work {
            true => ENOUGH_ITERATIONS,
            false => MOST_ITERATIONS_OF_FAULTS,
        };
        let is_enough = (self.samples.len() >= fewest_samples
            && (iterations >= most_iterations || self.cost >= long_count))
            || (is_huge && !circumstances.varies)
            || circumstances.is_futile;
        if !is_enough {
            return 0.0;
        }
        self.close_with(2.0 * answer);
        answer
    }

    /// Returns the answer for a sample that has no value.
    pub fn fail(&mut self) -> f64 {
        self.close_with(VANISHING);
        0.0
    }

    fn close_with(&mut self, answer: f64) {
        thread::sleep(SHORTEST_BENCHMARK.saturating_sub(self.started.elapsed()));
        self.stage = DoublingStage::Closing(answer);
    }

    /// The answer for the closing sample, if this is it.
    pub fn end(&mut self) -> Option<f64> {
        let DoublingStage::Closing(answer) = self.stage else {
            return None;
        };
        self.stage = DoublingStage::Ended;
        Some(answer)
    }

    /// The same samples, as another event has counted them.
    pub fn with_counts(&self, counts: impl Iterator<Item = u64>) -> Self {
        let samples = self.samples.iter().map(|it| it.0).zip(counts).collect();
        Self { samples, ..*self }
    }

    /// The count per iteration of each sample.
    pub fn means(&self) -> Vec<f64> {
        (self.samples.iter())
            .map(|&(iterations, count)| count as f64 / iterations as f64)
            .collect()
    }

    /// The noise is that of the last samples, which hold nearly all the iterations.
    pub fn mean(&self, varies: bool) -> Option<Mean> {
        let means = self.means();
        let last = &means[means.len().saturating_sub(STRETCHES)..];
        Some(Mean {
            total: self
                .samples
                .iter()
                .try_fold(0_u64, |sum, it| sum.checked_add(it.1))?,
            iterations: NonZeroU64::new(self.samples.iter().map(|it| it.0).sum())?,
            noise: if varies { mean::noise_of(last) } else { 0.0 },
        })
    }
}
