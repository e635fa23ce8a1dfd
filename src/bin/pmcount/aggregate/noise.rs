//! The result, which is printed as text or as JSON.

use pmcount::Unit;
use serde::Serialize;

use super::alignment::Divergence;
use super::intervals::Intervals;
use super::spread::LabelSpread;

/// docs/formats.md specifies its JSON.
#[derive(Serialize)]
pub struct Noise {
    pub runs: Vec<String>,
    pub events: Vec<EventNoise>,
    pub divergences: Vec<Divergence>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct EventNoise {
    pub name: String,
    pub unit: String,
    #[serde(skip)]
    pub measured_in: Unit,
    pub labels: Vec<LabelSpread>,
    pub intervals: Intervals,
}
