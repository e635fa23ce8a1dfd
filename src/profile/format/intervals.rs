//! What was counted between one record of a span and the next.

use super::chunk::Flaw;
use super::metadata::{Calibration, EventInfo};
use super::records::{Edge, PauseCause, RawRecord, tag};

const COUNTING: u32 = 1 << 4;
const REASON_MASK: u32 = 0xf;
/// The reasons for a reading with no value that leave clocks and software events good.
const HARDWARE_ONLY_REASONS: std::ops::RangeInclusive<u32> = 1..=3;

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
    events: Vec<EventState>,
}

struct EventState {
    is_interruptible: bool,
    is_present: bool,
    reading: u64,
    so_far: Option<u64>,
}

impl Intervals {
    pub fn new(events: &[EventInfo]) -> Self {
        let state = |event: &EventInfo| EventState {
            is_interruptible: event.is_interruptible,
            is_present: true,
            reading: 0,
            so_far: None,
        };
        Self {
            status: 0,
            edge: Edge::End,
            pauses: Default::default(),
            events: events.iter().map(state).collect(),
        }
    }

    /// Takes the event's readings to have no value.
    pub fn mark_absent(&mut self, event: usize) {
        self.events[event].is_present = false;
    }

    /// The last record's reading of an event, if it has a value.
    pub fn reading(&self, event: usize) -> Option<u64> {
        let state = self.events.get(event).filter(|state| state.is_present)?;
        let has_value =
            self.status & COUNTING != 0 || (!state.is_interruptible && is_readable(self.status));
        has_value.then_some(state.reading)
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
        for (state, value) in self.events.iter_mut().zip(record.values) {
            let value = u64::from_le_bytes(*value);
            let step = value.wrapping_sub(std::mem::replace(&mut state.reading, value));
            if record.kind != tag::RESUME {
                let is_good = state.is_present
                    && step.cast_signed() >= 0
                    && if state.is_interruptible {
                        is_unbroken
                    } else {
                        are_both_readable
                    };
                state.so_far = state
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
        for (count, state) in counts.iter_mut().zip(&mut self.events) {
            *count = state.so_far.replace(0);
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
    pub fn cost(&self, calibration: &Calibration) -> u64 {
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
