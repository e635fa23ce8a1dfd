//! What is learnt of one benchmark while criterion samples it.

use super::doubling::{Circumstances, Doubling};
use super::meter::ProcessMeter;
use crate::bench::bystanders::{Bystanders, Uncounted};
use crate::bench::mean::{self, ENOUGH_ITERATIONS};
use crate::counter::Builder;
use crate::counter::instrumented::Recording;
use crate::event::Event;
use crate::sys::procfs;

#[derive(Default)]
pub(super) struct RunningBenchmark {
    /// `None` if criterion chooses the iterations.
    pub doubling: Option<Doubling>,
    pub bystanders: Option<Bystanders>,
    /// For an event that the kernel counts, the builder that a wider counter can be made from.
    pub builder: Option<Builder>,
    /// Takes the reader's place once work on other threads has been noticed.
    pub wider: Option<ProcessMeter>,
    /// Whether the benchmark's count may differ from run to run.
    pub varies: bool,
    /// What ran in each sample that is in the mean, where that is known.
    pub recordings: Vec<Option<Recording>>,
    pub samples: u64,
    pub zeros: u64,
    /// The sample that is being taken.
    pub sample: Option<SampleInProgress>,
    pub batches: u64,
}

#[derive(Default)]
pub(super) struct SampleInProgress {
    /// The enclosure's total when it began.
    pub enclosed_before: Option<u64>,
    pub batches: u64,
    pub recording: Option<Recording>,
}

/// A benchmark that criterion has reported.
pub(super) struct Reported {
    pub doubling: Option<Doubling>,
    pub recordings: Option<Vec<Recording>>,
    pub varies: bool,
    pub has_all_threads: bool,
    pub uncounted: Option<Uncounted>,
}

impl RunningBenchmark {
    pub fn is_counting(&self) -> bool {
        self.doubling.as_ref().is_none_or(Doubling::is_counting)
    }

    /// The iterations of the current sample, or 1 if only criterion knows.
    pub fn iterations(&self) -> u64 {
        self.doubling.as_ref().map_or(1, Doubling::iterations)
    }

    pub fn begin_batch(&mut self) {
        // Where criterion chooses the iterations, the counter can change only during its warm-up.
        if self.doubling.is_none()
            && self.samples == 0
            && self.batches.is_power_of_two()
            && let Some(work) = self.uncounted()
        {
            self.widen(work);
        }
        self.batches += 1;
        self.bystanders
            .iter_mut()
            .for_each(Bystanders::begin_region);
    }

    pub fn end_batch(&mut self, recording: Option<Recording>) {
        self.bystanders.iter_mut().for_each(Bystanders::end_region);
        if let Some(sample) = &mut self.sample {
            sample.recording = match sample.batches {
                0 => recording,
                _ => (sample.recording.take().zip(recording)).and_then(|(sum, it)| sum.plus(&it)),
            };
            sample.batches += 1;
        }
    }

    /// Returns the answer for criterion, unless that is the count itself. `enclosed` is the
    /// enclosure's total.
    pub fn end_sample(&mut self, event: Event, count: u64, enclosed: Option<u64>) -> Option<f64> {
        let sample = self.sample.take().unwrap_or_default();
        self.samples += 1;
        self.zeros += u64::from(count == 0);
        if self.doubling.as_ref()?.starts_afresh() {
            self.recordings.clear();
        }
        self.recordings.push(sample.recording);
        // With no batch, the count is whatever `iter_custom` returned.
        self.varies |= sample.batches == 0;
        let with_set_up = enclosed
            .zip(sample.enclosed_before)
            .map(|(after, before)| after.saturating_sub(before));
        // Each batch costs us time that no count shows. This much makes a benchmark long midway between
        // two samples, so a small change in its count does not change its iterations.
        let of_batches = sample.batches * (mean::long_count(event) / (ENOUGH_ITERATIONS * 3 / 4));
        if self.samples == 1 {
            self.bystanders.iter_mut().for_each(Bystanders::forget);
        }
        let uncounted = self.uncounted();
        let is_widened = uncounted.and_then(|work| self.widen(work)).is_some();
        let doubling = self.doubling.as_mut()?;
        if is_widened {
            return Some(doubling.skip());
        }
        let circumstances = Circumstances {
            cost: with_set_up.unwrap_or(count).saturating_add(of_batches),
            varies: self.varies,
            is_futile: uncounted.is_some(),
        };
        Some(doubling.add(count, &circumstances))
    }

    fn uncounted(&mut self) -> Option<Uncounted> {
        self.bystanders.as_mut()?.uncounted()
    }

    /// Has the kernel count the `work` too, if it can.
    fn widen(&mut self, work: Uncounted) -> Option<()> {
        let wider = (self.bystanders.as_ref()?).widen(&self.builder.take()?, work)?;
        let reach = wider.reach()?;
        self.wider = Some(ProcessMeter::open(wider).ok()?);
        self.bystanders = Some(Bystanders::new(reach, &procfs::other_threads()));
        self.varies = true;
        Some(())
    }

    pub fn report(mut self) -> Reported {
        Reported {
            uncounted: self.uncounted(),
            has_all_threads: self.wider.is_some(),
            doubling: self.doubling,
            recordings: self.recordings.into_iter().collect(),
            varies: self.varies,
        }
    }
}
