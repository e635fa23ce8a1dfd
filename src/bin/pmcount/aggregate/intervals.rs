//! "Micro" noise: how far each interval between two records ranges over the runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::run::Labels;
use super::track::{NamedThread, Range, RecordEdge, ThreadTrace, TrackStep};

#[derive(Default, Serialize)]
pub struct IntervalNoise {
    pub compared: u64,
    pub exact: u64,
    pub exact_share: Option<f64>,
    pub lost: u64,
    pub outside_spans: u64,
    /// The first run's intervals from a divergence on.
    pub unaligned: u64,
    pub distribution: Vec<Bucket>,
    pub noisiest: Vec<NoisyInterval>,
}

/// The intervals whose `max - min` is at most `width`, and over that of any narrower bucket.
#[derive(Serialize)]
pub struct Bucket {
    pub width: u64,
    pub intervals: u64,
}

#[derive(Serialize)]
pub struct NoisyInterval {
    #[serde(flatten)]
    pub range: Range,
    pub thread: NamedThread,
    /// The position of the record that ends the interval, from 1.
    pub position: usize,
    pub inside: String,
    /// `None` at the span's own beginning.
    pub after: Option<String>,
    /// `None` at the span's own end.
    pub before: Option<String>,
}

/// Up to this width, each has a bucket of its own.
pub const WIDEST_SINGLE: u64 = 4;

/// Wider buckets end at ±10, ±100 and so on.
fn bucket(width: u64) -> u64 {
    match width {
        ..=WIDEST_SINGLE => width,
        _ => 10_u64
            .saturating_pow(((width - 1) / 2).ilog10() + 1)
            .saturating_mul(2),
    }
}

impl IntervalNoise {
    pub fn of(tracks: &[ThreadTrace], event: usize, labels: &Labels, top: usize) -> Self {
        let mut intervals = Self::default();
        let mut buckets = BTreeMap::<u64, u64>::new();
        let mut noisiest = BTreeMap::new();
        for (number, track) in tracks.iter().enumerate() {
            let mut ranges = track.ranges[event].iter().skip(1);
            for (at, (previous, step)) in track.steps().zip(track.steps().skip(1)).enumerate() {
                match (step.inside, ranges.next()) {
                    (None, _) => intervals.outside_spans += 1,
                    (_, None) => intervals.unaligned += 1,
                    (_, Some(None)) => intervals.lost += 1,
                    (Some(inside), Some(Some(range))) => {
                        *buckets.entry(bucket(range.width())).or_default() += 1;
                        let rank = (Reverse(range.width()), number, at + 2);
                        let has_place = noisiest.len() < top
                            || noisiest
                                .last_key_value()
                                .is_some_and(|(last, _)| rank < *last);
                        if range.width() > 0 && has_place {
                            noisiest.insert(rank, (range, inside, [previous, step]));
                            if noisiest.len() > top {
                                noisiest.pop_last();
                            }
                        }
                    }
                }
            }
        }
        for ((_, number, position), (range, inside, [previous, step])) in noisiest {
            let text = |step: TrackStep| labels.brief(step.label);
            intervals.noisiest.push(NoisyInterval {
                range,
                thread: tracks[number].thread.clone(),
                position,
                inside: labels.brief(inside),
                after: (previous.edge != RecordEdge::Begin).then(|| text(previous)),
                before: (step.edge == RecordEdge::Begin || step.label != inside)
                    .then(|| text(step)),
            });
        }
        let (compared, exact) = (
            buckets.values().sum(),
            buckets.get(&0).copied().unwrap_or(0),
        );
        Self {
            compared,
            exact,
            exact_share: (compared > 0).then(|| exact as f64 / compared as f64),
            distribution: buckets
                .into_iter()
                .map(|(width, intervals)| Bucket { width, intervals })
                .collect(),
            ..intervals
        }
    }
}
