//! One thread's records, packed into a few bytes each.

use std::iter;

use pmcount::profile::RecordKind;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordEdge {
    Begin,
    End,
    Unfinished,
}

impl From<RecordKind> for RecordEdge {
    fn from(kind: RecordKind) -> Self {
        match kind {
            RecordKind::Begin => Self::Begin,
            RecordKind::End => Self::End,
            _ => Self::Unfinished,
        }
    }
}

/// A record. Labels are numbered alike in all runs.
#[derive(Clone, Copy, PartialEq)]
pub struct TrackStep {
    pub edge: RecordEdge,
    pub label: usize,
    /// The label of the span that owns the interval before this record.
    pub inside: Option<usize>,
}

/// The least and the most that the runs counted.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Range {
    pub min: u64,
    pub max: u64,
}

impl Range {
    pub fn of(count: u64) -> Self {
        Self {
            min: count,
            max: count,
        }
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            min: self.min.min(other.min),
            max: self.max.max(other.max),
        }
    }

    pub fn width(self) -> u64 {
        self.max - self.min
    }
}

/// A thread as one run has it.
#[derive(Clone, Default, Serialize)]
pub struct NamedThread {
    pub index: usize,
    pub name: Option<String>,
}

#[derive(Default)]
pub struct ThreadTrace {
    pub thread: NamedThread,
    /// The steps as bytes. Comparing or sorting these is a quick way to compare the steps, because
    /// steps with a common prefix have bytes with a common prefix.
    pub packed_steps: Vec<u8>,
    /// For each event, the range of each interval. It stops where any run so far diverges from this
    /// one.
    pub ranges: Vec<Ranges>,
    /// A hash of the spans' arguments.
    pub arguments: u64,
    /// What the first event counted inside spans.
    pub weight: u64,
}

impl ThreadTrace {
    pub fn push(&mut self, step: TrackStep) {
        pack(
            &mut self.packed_steps,
            step.label as u64 * 3 + step.edge as u64,
        );
        pack(
            &mut self.packed_steps,
            step.inside.map_or(0, |label| label as u64 + 1),
        );
    }

    pub fn steps(&self) -> impl Iterator<Item = TrackStep> {
        let mut bytes = self.packed_steps.as_slice();
        iter::from_fn(move || {
            let (mark, inside) = (unpack(&mut bytes)? as usize, unpack(&mut bytes)? as usize);
            Some(TrackStep {
                edge: [RecordEdge::Begin, RecordEdge::End, RecordEdge::Unfinished][mark % 3],
                label: mark / 3,
                inside: inside.checked_sub(1),
            })
        })
    }

    /// How many steps the two have in common from their start.
    pub fn shared_steps(&self, other: &Self) -> usize {
        self.steps()
            .zip(other.steps())
            .take_while(|(ours, theirs)| ours == theirs)
            .count()
    }
}

/// A range for each interval, or `None` if a run lost it.
#[derive(Clone, Default)]
pub struct Ranges(Vec<u8>);

impl Ranges {
    pub fn push(&mut self, range: Option<Range>) {
        // A mark of 0 means lost. A width of 2⁶⁴ − 1 wraps to that, but no real count is so large.
        let mark = range.map_or(0, |range| range.width().wrapping_add(1));
        pack(&mut self.0, mark);
        if let Some(range) = range.filter(|_| mark != 0) {
            pack(&mut self.0, range.min);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<Range>> {
        let mut bytes = self.0.as_slice();
        iter::from_fn(move || {
            let Some(width) = unpack(&mut bytes)?.checked_sub(1) else {
                return Some(None);
            };
            unpack(&mut bytes).map(|min| {
                Some(Range {
                    min,
                    max: min + width,
                })
            })
        })
    }

    /// The first `length` ranges, widened to take in the other's.
    pub fn join(&self, other: &Self, length: usize) -> Self {
        let mut joined = Self::default();
        for (ours, theirs) in self.iter().zip(other.iter()).take(length) {
            joined.push(ours.zip(theirs).map(|(ours, theirs)| ours.join(theirs)));
        }
        joined
    }
}

fn pack(bytes: &mut Vec<u8>, number: u64) {
    leb128::write::unsigned(bytes, number).expect("a vector takes any bytes");
}

fn unpack(bytes: &mut &[u8]) -> Option<u64> {
    leb128::read::unsigned(bytes).ok()
}
