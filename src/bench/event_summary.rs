//! The statistics of one event over repeated runs.

use super::figure::{Figure, Statistics};
use super::mean::Mean;
use crate::event::{Event, Unit};
use crate::functions::Functions;
use crate::text::{Escaped, counted};

/// One event's statistics. The figures are for a whole run, and cover the runs that had a value or
/// an estimate; they are `None` if no run did.
#[derive(Clone, Debug, PartialEq)]
pub struct EventSummary {
    pub(crate) name: String,
    /// The unit as it is saved, so that a unit of a later release survives loading.
    pub(crate) unit: String,
    pub(super) statistics: Option<Statistics>,
    pub(crate) mean: Option<Mean>,
    pub(super) estimated_runs: u64,
    pub(super) missing: Vec<MissingRuns>,
    pub(super) functions: Option<Functions>,
}

/// The runs that had no figure for one reason.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(super) struct MissingRuns {
    pub reason: String,
    pub runs: u64,
}

/// The unit as saved results spell it.
pub fn unit_spelling(unit: Unit) -> &'static str {
    match unit {
        Unit::Count => "count",
        Unit::Nanoseconds => "ns",
        Unit::Bytes => "bytes",
    }
}

impl EventSummary {
    pub(super) fn new(event: Event, statistics: Option<Statistics>) -> Self {
        Self {
            name: event.to_string(),
            unit: unit_spelling(event.unit()).to_owned(),
            statistics,
            mean: None,
            estimated_runs: 0,
            missing: Vec::new(),
            functions: None,
        }
    }

    /// One run, which had no value.
    #[cfg(has_translator)]
    pub(crate) fn without_value(event: Event, reason: &str) -> Self {
        let reason = reason.to_owned();
        Self {
            missing: vec![MissingRuns { reason, runs: 1 }],
            ..Self::new(event, None)
        }
    }

    /// The event's canonical name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The unit of the figures. `None` if a loaded file has one that this release does not know.
    pub fn unit(&self) -> Option<Unit> {
        [Unit::Count, Unit::Nanoseconds, Unit::Bytes]
            .into_iter()
            .find(|&unit| unit_spelling(unit) == self.unit)
    }

    /// The mean of consecutive runs or iterations, which only an exact event has. It includes a cost
    /// that comes once in many iterations, so it is the figure to compare.
    #[doc(alias("average", "amortized"))]
    pub fn mean(&self) -> Option<Figure> {
        self.mean?.figure()
    }

    /// The lowest figure. Noise only adds, so compare this one if there is no [`mean`](Self::mean).
    pub fn min(&self) -> Option<Figure> {
        self.statistics.map(|it| it.min)
    }

    /// The middle figure, or the lower of the two in the middle.
    pub fn median(&self) -> Option<Figure> {
        self.statistics.map(|it| it.median)
    }

    /// The highest figure.
    pub fn max(&self) -> Option<Figure> {
        self.statistics.map(|it| it.max)
    }

    /// The coefficient of variation: the sample standard deviation over the mean, so 1% is 0.01.
    /// It is 0 if all the figures are the same, and `None` if there are fewer than two.
    #[doc(alias("stddev", "variance"))]
    pub fn cv(&self) -> Option<f64> {
        self.statistics?.cv
    }

    /// The count of each function in the iterations that gave the [`mean`](Self::mean), or else in
    /// the run that gave the [`min`](Self::min). Only translated events have them.
    pub fn functions(&self) -> Option<&Functions> {
        self.functions.as_ref()
    }

    /// In how many runs the event was multiplexed. Unless this is 0, the figures are estimates.
    pub fn estimated_runs(&self) -> u64 {
        self.estimated_runs
    }

    /// Each reason why runs had no figure, with the number of those runs.
    pub fn missing(&self) -> impl ExactSizeIterator<Item = (&str, u64)> {
        self.missing
            .iter()
            .map(|gap| (gap.reason.as_str(), gap.runs))
    }

    /// A sentence for each way in which some of the `runs` fell short of a value.
    pub(crate) fn shortfalls(&self, runs: u64) -> impl Iterator<Item = String> {
        let share = move |some| format!("in {some} of {}", counted(runs, "run"));
        let estimated = (self.estimated_runs > 0).then(|| {
            format!(
                "multiplexed {}, so ~ marks estimates",
                share(self.estimated_runs)
            )
        });
        self.missing()
            .map(move |(reason, some)| format!("no value {}: {}", share(some), Escaped(reason)))
            .chain(estimated)
    }
}
