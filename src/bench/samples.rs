//! Every event's count in every run.

use std::num::NonZeroU64;

use super::error::{BenchError, MAX_COUNTS, MAX_RUNS};
use super::event_summary::{EventSummary, MissingRuns};
use super::figure::{Figure, Statistics};
use super::mean::{self, Mean, STRETCHES};
use crate::counter::{Count, Missing};
use crate::error::Result;
use crate::event::Event;

/// As much of a [`Count`] as the statistics need.
#[derive(Clone, Copy)]
pub(crate) enum Sample {
    Value(u64),
    Estimate(u64),
    None(Missing),
}

impl Sample {
    pub fn figure(self) -> Option<u64> {
        match self {
            Self::Value(figure) | Self::Estimate(figure) => Some(figure),
            Self::None(_) => None,
        }
    }
}

/// One event's samples, in the order of the runs.
pub(crate) struct Series {
    pub event: Event,
    pub samples: Vec<Sample>,
}

impl Series {
    /// An empty series for each event, with room for all the runs.
    pub fn for_each(events: &[Event], runs: usize) -> Result<Vec<Self>> {
        if !(1..=MAX_RUNS).contains(&runs) {
            return BenchError::Runs(runs).fail();
        } else if runs * events.len() > MAX_COUNTS {
            return BenchError::TooManyCounts {
                runs,
                events: events.len(),
            }
            .fail();
        }
        let empty = |&event| Self {
            event,
            samples: Vec::with_capacity(runs),
        };
        Ok(events.iter().map(empty).collect())
    }

    pub fn push(&mut self, count: Count) {
        self.samples
            .push(match (count.estimate(), count.missing()) {
                (Some(value), None) => Sample::Value(value),
                (Some(estimate), Some(_)) => Sample::Estimate(estimate),
                (None, reason) => Sample::None(reason.unwrap_or(Missing::ReadFailed)),
            });
    }

    /// The mean of the runs that have a value. Unless the count `varies` from one measurement to
    /// the next, differences between runs are the program's own, and no noise.
    pub fn mean(&self, varies: bool) -> Option<Mean> {
        let values = self.samples.iter().filter_map(|sample| match sample {
            Sample::Value(value) => Some(*value),
            _ => None,
        });
        let values = Vec::from_iter(values);
        let iterations = NonZeroU64::new(values.len() as u64)?;
        let total = values
            .iter()
            .try_fold(0_u64, |sum, it| sum.checked_add(*it))?;
        let stretches = values.chunks_exact((values.len() / STRETCHES).max(1));
        let means = stretches.map(|it| it.iter().sum::<u64>() as f64 / it.len() as f64);
        let noise = if varies {
            mean::noise_of(&Vec::from_iter(means))
        } else {
            0.0
        };
        Some(Mean {
            total,
            iterations,
            noise,
        })
    }

    pub fn summarize(&self) -> EventSummary {
        let figures = self.samples.iter().filter_map(|sample| sample.figure());
        let statistics = Statistics::of(figures.map(Figure::whole).collect());
        let mut summary = EventSummary::new(self.event, statistics);
        let mut reasons: Vec<(Missing, u64)> = Vec::new();
        for &sample in &self.samples {
            match sample {
                Sample::Value(_) => {}
                Sample::Estimate(_) => summary.estimated_runs += 1,
                Sample::None(reason) => {
                    match reasons.iter_mut().find(|(seen, _)| *seen == reason) {
                        Some((_, runs)) => *runs += 1,
                        None => reasons.push((reason, 1)),
                    }
                }
            }
        }
        let gap = |(reason, runs): (Missing, u64)| MissingRuns {
            reason: reason.to_string(),
            runs,
        };
        summary.missing = reasons.into_iter().map(gap).collect();
        summary
    }
}
