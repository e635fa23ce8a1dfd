//! The saved form of a [`Summary`]. docs/formats.md specifies it, and version 1 must open for good.

use std::num::NonZeroU64;

use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize, Serializer};

use super::event_summary::{EventSummary, MissingRuns};
use super::figure::{Figure, Statistics};
use super::machine::Machine;
use super::mean::Mean;
use super::metric::MetricSummary;
use super::origin::{Origin, Stamp};
use super::summary::Summary;
use crate::functions::Functions;
use crate::text::Escaped;

const FORMAT: &str = "pmcount-results";
const VERSION: u64 = 1;

#[derive(Debug, thiserror::Error)]
enum FormatError {
    #[error("this is not a saved pmcount result: its `format` is not `{FORMAT}`")]
    Foreign,
    #[error(
        "this result has version {0}, and this pmcount reads version {VERSION}; a later version \
         needs a newer pmcount"
    )]
    Version(u64),
    #[error("the result is damaged: `{}` needs min <= median <= max and a cv of 0 or more, or none of them", Escaped(.0))]
    Statistics(String),
    #[error("the result is damaged: the `average` of `{}` needs a noise of 0 or more, and a run with a value", Escaped(.0))]
    Mean(String),
    #[error("the result is damaged: the runs of `{}` with and without a value do not add up to `runs`", Escaped(.0))]
    Runs(String),
    #[error("the result is damaged: the metric `{}` needs either a value of 0 or more, or `missing`", Escaped(.0))]
    Metric(String),
}

/// A flattened field is read last, so another format or version is named as such, whatever the
/// order and the shape of its other fields.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "a saved pmcount result")]
struct VersionedSummary {
    #[serde(deserialize_with = "known_format")]
    format: String,
    #[serde(deserialize_with = "known_version")]
    version: u64,
    #[serde(flatten)]
    body: SavedSummary,
}

#[derive(Serialize, Deserialize)]
struct SavedSummary {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    package: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<String>,
    runs: u64,
    operations: Option<NonZeroU64>,
    events: Vec<SavedEvent>,
    #[serde(default)]
    metrics: Vec<SavedMetric>,
    #[serde(default)]
    notes: Vec<String>,
    #[serde(default, skip_serializing_if = "is_zero")]
    failed_runs: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    unfinished: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uncounted: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine: Option<Machine>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<Box<Origin>>,
}

#[derive(Serialize, Deserialize)]
struct SavedEvent {
    name: String,
    unit: String,
    min: Option<Figure>,
    median: Option<Figure>,
    max: Option<Figure>,
    cv: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    average: Option<Mean>,
    #[serde(skip_deserializing)]
    per_operation: Option<PerOperation>,
    #[serde(default)]
    estimated_runs: u64,
    #[serde(default)]
    missing: Vec<MissingRuns>,
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<Functions>,
}

#[derive(Serialize)]
struct PerOperation {
    min: f64,
    median: f64,
    max: f64,
}

#[derive(Serialize, Deserialize)]
struct SavedMetric {
    name: String,
    numerator: String,
    denominator: String,
    value: Option<f64>,
    #[serde(default)]
    estimated: bool,
    missing: Option<String>,
}

fn known_format<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    match String::deserialize(input)? {
        format if format == FORMAT => Ok(format),
        _ => Err(de::Error::custom(FormatError::Foreign)),
    }
}

fn known_version<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    match u64::deserialize(input)? {
        VERSION => Ok(VERSION),
        other => Err(de::Error::custom(FormatError::Version(other))),
    }
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

fn is_sound(number: f64) -> bool {
    Figure::real(number).is_some()
}

impl SavedEvent {
    fn of(event: &EventSummary, summary: &Summary) -> Self {
        let divided = event.statistics.filter(|_| summary.operations.is_some());
        Self {
            name: event.name.clone(),
            unit: event.unit.clone(),
            min: event.min(),
            median: event.median(),
            max: event.max(),
            cv: event.cv(),
            average: event.mean,
            per_operation: divided.map(|it| PerOperation {
                min: summary.per_operation(it.min),
                median: summary.per_operation(it.median),
                max: summary.per_operation(it.max),
            }),
            estimated_runs: event.estimated_runs,
            missing: event.missing.clone(),
            functions: event.functions.clone(),
        }
    }

    fn load(self, runs: u64) -> Result<EventSummary, FormatError> {
        let statistics = match (self.min, self.median, self.max, self.cv) {
            (None, None, None, None) => None,
            (Some(min), Some(median), Some(max), cv)
                if [min, median, max].is_sorted_by_key(|it| it.rank())
                    && cv.is_none_or(is_sound) =>
            {
                Some(Statistics {
                    min,
                    median,
                    max,
                    cv,
                })
            }
            _ => return Err(FormatError::Statistics(self.name)),
        };
        if (self.average).is_some_and(|mean| statistics.is_none() || !is_sound(mean.noise)) {
            return Err(FormatError::Mean(self.name));
        }
        let counted = self
            .missing
            .iter()
            .try_fold(runs, |left, gap| left.checked_sub(gap.runs));
        if !counted.is_some_and(|it| it >= self.estimated_runs && (it > 0) == statistics.is_some())
        {
            return Err(FormatError::Runs(self.name));
        }
        Ok(EventSummary {
            name: self.name,
            unit: self.unit,
            statistics,
            mean: self.average,
            estimated_runs: self.estimated_runs,
            missing: self.missing,
            functions: self.functions,
        })
    }
}

impl SavedMetric {
    fn of(metric: &MetricSummary) -> Self {
        Self {
            name: metric.name.clone(),
            numerator: metric.numerator.clone(),
            denominator: metric.denominator.clone(),
            value: metric.value(),
            estimated: metric.is_estimate,
            missing: metric.missing().map(str::to_owned),
        }
    }

    fn load(self) -> Result<MetricSummary, FormatError> {
        let value = match (self.value, self.missing) {
            (Some(value), None) if is_sound(value) => Ok(value.abs()),
            (None, Some(reason)) => Err(reason),
            _ => return Err(FormatError::Metric(self.name)),
        };
        Ok(MetricSummary {
            name: self.name,
            numerator: self.numerator,
            denominator: self.denominator,
            value,
            is_estimate: self.estimated,
        })
    }
}

impl SavedSummary {
    fn load(self) -> Result<Summary, FormatError> {
        let events = self.events.into_iter().map(|event| event.load(self.runs));
        let metrics = self.metrics.into_iter().map(SavedMetric::load);
        Ok(Summary {
            name: self.name,
            package: self.package,
            target: self.target,
            runs: self.runs,
            operations: self.operations,
            events: events.collect::<Result<_, _>>()?,
            metrics: metrics.collect::<Result<_, _>>()?,
            notes: self.notes,
            failed_runs: self.failed_runs,
            unfinished: self.unfinished,
            uncounted: self.uncounted,
            machine: self.machine,
            stamp: Stamp::Known(self.origin),
        })
    }
}

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let body = SavedSummary {
            name: self.name.clone(),
            package: self.package.clone(),
            target: self.target.clone(),
            runs: self.runs,
            operations: self.operations,
            events: self
                .events
                .iter()
                .map(|it| SavedEvent::of(it, self))
                .collect(),
            metrics: self.metrics.iter().map(SavedMetric::of).collect(),
            notes: self.notes.clone(),
            failed_runs: self.failed_runs,
            unfinished: self.unfinished.clone(),
            uncounted: self.uncounted.clone(),
            machine: self.machine.clone(),
            origin: self.stamp.for_saving(),
        };
        VersionedSummary {
            format: FORMAT.to_owned(),
            version: VERSION,
            body,
        }
        .serialize(output)
    }
}

impl<'de> Deserialize<'de> for Summary {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        VersionedSummary::deserialize(input)?
            .body
            .load()
            .map_err(de::Error::custom)
    }
}
