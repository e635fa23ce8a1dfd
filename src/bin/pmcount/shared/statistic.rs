//! The figure that stands for a result: the mean of an exact event, and otherwise the least run.

use pmcount::__program::mean_of;
use pmcount::bench::{EventSummary, Summary};

use super::number::{self, Number};

/// The minimum of another measurement is taken to lie within this many times the distance from the
/// minimum to the median. The maximum alone would let one stall hide any rise.
const MEDIANS_OF_NOISE: u64 = 4;

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    Mean,
    Min,
}

/// A figure for one operation, and how far from it another measurement of the same work may lie.
pub struct Measured {
    pub value: Number,
    pub noise: Number,
}

impl Statistic {
    pub fn of(event: &EventSummary) -> Self {
        event.mean().map_or(Self::Min, |_| Self::Mean)
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Mean => "the mean",
            Self::Min => "the least run",
        }
    }

    /// `None` if the event lacks this statistic.
    pub fn measured(self, result: &Summary, event: &EventSummary) -> Option<Measured> {
        let (value, noise) = match self {
            Self::Mean => {
                let mean = mean_of(event)?;
                let value = number::whole(mean.total) / number::whole(mean.iterations.get());
                (value, Number::from_float(mean.noise)?)
            }
            Self::Min => {
                let [min, median, max] =
                    [event.min()?, event.median()?, event.max()?].map(number::of);
                let typical = (median - &min) * number::whole(MEDIANS_OF_NOISE);
                let noise = typical.min(max - &min);
                (min, noise)
            }
        };
        let operations = number::whole(result.operations().unwrap_or(1));
        Some(Measured {
            value: value / &operations,
            noise: noise / operations,
        })
    }
}

/// Whether the mean leaves out runs, which may be the dearest ones.
pub fn is_partial_mean(event: &EventSummary) -> bool {
    event.mean().is_some() && event.missing().len() > 0
}
