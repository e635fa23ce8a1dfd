//! A thread's stream of readings, and the intervals between them.

use super::EventEntry;
use crate::profile::error::Flaw;

/// The low bits of a record's tag. The rest is a label's index, a span's id or a pause's cause.
pub mod tag {
    pub const BITS: u32 = 3;
    pub const MASK: u32 = (1 << BITS) - 1;
    pub const BEGIN: u32 = 0;
    pub const BEGIN_WITH_NUMBER: u32 = 1;
    pub const BEGIN_WITH_LABEL: u32 = 2;
    pub const END: u32 = 3;
    pub const PAUSE: u32 = 4;
    pub const RESUME: u32 = 5;
}

/// A span's id is the offset in words of its first record, modulo this.
pub const SPAN_ID_PERIOD: u64 = 1 << (u32::BITS - tag::BITS);

const COUNTING: u32 = 1 << 4;
const REASON_MASK: u32 = 0xf;
/// The reasons for a reading with no value that leave clocks and software events good.
const HARDWARE_ONLY_REASONS: std::ops::RangeInclusive<u32> = 1..=3;

/// Which of the profiler's functions made a record, and so what it cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Edge {
    Begin,
    BeginWithArgument,
    End,
}

impl Edge {
    pub const COUNT: usize = 3;
}

/// Why the profiler paused to do work of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PauseCause {
    FlushAfter(Edge),
    Label,
}

impl PauseCause {
    pub const COUNT: usize = Edge::COUNT + 1;

    pub const fn index(self) -> usize {
        match self {
            Self::FlushAfter(edge) => edge as usize,
            Self::Label => Edge::COUNT,
        }
    }
}

#[derive(Clone, Copy)]
pub struct RawRecord<'a> {
    pub kind: u32,
    pub payload: u32,
    pub argument: u64,
    status: u32,
    values: &'a [[u8; 8]],
}

impl<'a> RawRecord<'a> {
    /// The first record of `words` and its length, or `None` if it is not all there.
    #[inline]
    pub fn split_off(words: &'a [[u8; 8]], events: usize) -> Option<(Self, usize)> {
        let head = u64::from_le_bytes(*words.first()?);
        let (status, full_tag) = (head as u32, (head >> 32) as u32);
        let kind = full_tag & tag::MASK;
        let first_value = 1 + usize::from(matches!(
            kind,
            tag::BEGIN_WITH_NUMBER | tag::BEGIN_WITH_LABEL
        ));
        let values = words.get(first_value..first_value + events)?;
        let argument = u64::from_le_bytes(words[first_value - 1]);
        Some((
            Self {
                kind,
                payload: full_tag >> tag::BITS,
                argument,
                status,
                values,
            },
            first_value + events,
        ))
    }
}

/// A record that begins or ends a span, seen from the one before.
#[derive(Clone, Copy)]
pub struct Boundary {
    pub from: Edge,
    pub to: Edge,
    /// How many pauses of each cause lay between.
    pub pauses: [u64; PauseCause::COUNT],
}

/// Turns readings into what was counted from one boundary to the next, pauses left out.
pub struct Intervals {
    status: u32,
    edge: Edge,
    pauses: [u64; PauseCause::COUNT],
    lanes: Vec<Lane>,
}

struct Lane {
    is_interruptible: bool,
    is_present: bool,
    reading: u64,
    so_far: Option<u64>,
}

impl Intervals {
    pub fn new(events: &[EventEntry]) -> Self {
        let lane = |event: &EventEntry| Lane {
            is_interruptible: event.is_interruptible,
            is_present: true,
            reading: 0,
            so_far: None,
        };
        Self {
            status: 0,
            edge: Edge::End,
            pauses: Default::default(),
            lanes: events.iter().map(lane).collect(),
        }
    }

    /// Takes the event's readings to have no value.
    pub fn mark_absent(&mut self, event: usize) {
        self.lanes[event].is_present = false;
    }

    /// The last record's reading of an event, if it has a value.
    pub fn reading(&self, event: usize) -> Option<u64> {
        let lane = self.lanes.get(event).filter(|lane| lane.is_present)?;
        let has_value =
            self.status & COUNTING != 0 || (!lane.is_interruptible && is_readable(self.status));
        has_value.then_some(lane.reading)
    }

    /// At a boundary, sets `counts` to each event's uncorrected count, or `None` where it was lost.
    #[inline]
    pub fn feed(
        &mut self,
        record: &RawRecord<'_>,
        counts: &mut [Option<u64>],
    ) -> Result<Option<Boundary>, Flaw> {
        let is_unbroken = record.status == self.status && record.status & COUNTING != 0;
        let are_both_readable = is_readable(record.status) && is_readable(self.status);
        self.status = record.status;
        for (lane, value) in self.lanes.iter_mut().zip(record.values) {
            let value = u64::from_le_bytes(*value);
            let step = value.wrapping_sub(std::mem::replace(&mut lane.reading, value));
            if record.kind != tag::RESUME {
                let is_good = lane.is_present
                    && step.cast_signed() >= 0
                    && if lane.is_interruptible {
                        is_unbroken
                    } else {
                        are_both_readable
                    };
                lane.so_far = lane
                    .so_far
                    .filter(|_| is_good)
                    .map(|so_far| so_far.saturating_add(step));
            }
        }
        let to = match record.kind {
            tag::BEGIN => Edge::Begin,
            tag::BEGIN_WITH_NUMBER | tag::BEGIN_WITH_LABEL => Edge::BeginWithArgument,
            tag::END => Edge::End,
            tag::PAUSE => {
                *self
                    .pauses
                    .get_mut(record.payload as usize)
                    .ok_or(Flaw::Field)? += 1;
                return Ok(None);
            }
            tag::RESUME => return Ok(None),
            _ => return Err(Flaw::Field),
        };
        for (count, lane) in counts.iter_mut().zip(&mut self.lanes) {
            *count = lane.so_far.replace(0);
        }
        Ok(Some(Boundary {
            from: std::mem::replace(&mut self.edge, to),
            to,
            pauses: std::mem::take(&mut self.pauses),
        }))
    }
}

/// Whether the events that are not interruptible have a value.
#[inline]
fn is_readable(status: u32) -> bool {
    status & COUNTING != 0 || HARDWARE_ONLY_REASONS.contains(&(status & REASON_MASK))
}

impl Boundary {
    /// What the profiler itself added to the interval.
    #[inline]
    pub fn cost(&self, calibration: &super::Calibration) -> u64 {
        let pauses = self
            .pauses
            .iter()
            .zip(calibration.pause)
            .map(|(times, cost)| times.saturating_mul(cost));
        pauses.fold(
            calibration.between[self.from as usize][self.to as usize],
            u64::saturating_add,
        )
    }
}
