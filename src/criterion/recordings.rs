//! What ran in each benchmark, kept until its results are saved.
//!
//! The saved minimum is the lowest count per iteration, but a measurement is never told the
//! iterations. If every sample has the same number, the minimum comes from the lowest sample. If the
//! number grows, it comes from the highest. Both are therefore kept, and criterion's own files decide
//! between them.

use std::num::NonZeroU64;

use super::directory::Sampled;
use crate::counter::Count;
use crate::counter::instrumented::{Attributor, Recording};
use crate::event::Quantity;
use crate::functions::Functions;

pub(super) struct Recordings {
    pub attributor: Attributor,
    quantity: Quantity,
    empty: Option<Recording>,
    /// The sum of the batches of the sample that is being taken.
    sample: Option<Recording>,
    current: Option<Extremes>,
    ended: Vec<Extremes>,
}

/// A benchmark's least sample and its greatest.
struct Extremes([Sample; 2]);

struct Sample {
    value: u64,
    recording: Recording,
}

impl Recordings {
    pub fn new(attributor: Attributor, quantity: Quantity) -> Self {
        Self {
            attributor,
            quantity,
            empty: None,
            sample: None,
            current: None,
            ended: Vec::new(),
        }
    }

    pub fn wants_calls(&self) -> bool {
        self.attributor.traces_calls(self.quantity)
    }

    pub fn begin_sample(&mut self) {
        self.sample = None;
    }

    /// Returns its count, with the bracket in it.
    pub fn add_batch(&mut self, batch: Recording) -> Count {
        let count = batch.raw_count(self.quantity);
        self.sample = match self.sample.take() {
            Some(earlier) => earlier.plus(&batch),
            None => Some(batch),
        };
        count
    }

    /// Ends a sample that had nothing in it, which shows what to take off the others.
    pub fn end_empty_sample(&mut self) {
        self.empty = self.sample.take();
    }

    /// A sample is dropped unless it counts `value`, since `iter_custom` can return anything.
    pub fn end_sample(&mut self, value: u64) -> Option<()> {
        let recording = self.sample.take()?;
        let count = recording.count(self.empty.as_ref()?, self.quantity);
        (count.value()? == value).then_some(())?;
        let sample = Sample { value, recording };
        match &mut self.current {
            Some(Extremes([least, _])) if value < least.value => *least = sample,
            Some(Extremes([_, greatest])) if value > greatest.value => *greatest = sample,
            Some(_) => {}
            None => {
                let recording = sample.recording.try_clone()?;
                self.current = Some(Extremes([Sample { value, recording }, sample]));
            }
        }
        Some(())
    }

    pub fn end_benchmark(&mut self) {
        self.ended.extend(self.current.take());
    }

    /// Forgets a benchmark that will have no result.
    pub fn drop_benchmark(&mut self) {
        (self.sample, self.current) = (None, None);
    }

    /// The functions of the earliest benchmark that had these samples.
    pub fn take_functions(&mut self, sampled: &Sampled) -> Option<Functions> {
        let iterations_of = |sample: &Sample| {
            let alike = (sampled.samples.iter()).filter(|(count, _)| *count == sample.value as f64);
            NonZeroU64::new(alike.map(|(_, iterations)| *iterations as u64).max()?)
        };
        let is_match = |it: &Extremes| it.0.iter().all(|sample| iterations_of(sample).is_some());
        let Extremes(samples) = self.ended.remove(self.ended.iter().position(is_match)?);
        let [least, greatest] = samples.map(|sample| Some((iterations_of(&sample)?, sample)));
        let (iterations, sample) = std::cmp::min_by(least?, greatest?, |one, other| {
            let mean = |it: &(NonZeroU64, Sample)| it.1.value as f64 / it.0.get() as f64;
            mean(one).total_cmp(&mean(other))
        });
        let functions = (sample.recording).functions(self.empty.as_ref()?, self.quantity);
        Some(functions.over(iterations))
    }
}
