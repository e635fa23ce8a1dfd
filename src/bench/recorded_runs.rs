//! Keeping what ran in all the runs of translated events.

use std::num::NonZeroU64;

use super::summary::Summary;
use crate::counter::instrumented::{Attributor, Recording};
use crate::counter::{Count, Missing};
use crate::event::{Event, Quantity};
use crate::sys::translate::Suspension;

pub(super) struct RecordedRuns {
    attributor: Attributor,
    /// For each event, in order.
    quantities: Vec<Quantity>,
    empty: Result<Recording, Missing>,
    /// The first run that had a value, which stands for all if they count the same.
    first: Option<Recording>,
    /// The sum of the later ones, unless memory has run out.
    rest: Option<Recording>,
    runs: u64,
}

impl RecordedRuns {
    /// `None` unless the attributor counts all the events.
    pub fn new(attributor: Attributor, events: &[Event]) -> Option<Self> {
        Some(Self {
            quantities: events
                .iter()
                .map(|it| it.quantity())
                .collect::<Option<_>>()?,
            empty: attributor.record_nothing(),
            attributor,
            first: None,
            rest: None,
            runs: 0,
        })
    }

    /// Runs `region`, and hands `record` each event's position and count. With no `record` this is
    /// a warm-up.
    pub fn measure<T>(
        &mut self,
        region: impl FnOnce() -> T,
        record: Option<&mut dyn FnMut(usize, Count)>,
    ) -> T {
        let (output, recording) = self.attributor.record(region);
        // An enclosure's count decides how many runs there are, so our own work must stay out of it.
        let _uncounted = Suspension::begin();
        if let Some(record) = record {
            self.add(recording, record);
        }
        output
    }

    fn add(&mut self, run: Result<Recording, Missing>, record: &mut dyn FnMut(usize, Count)) {
        for (at, quantity) in self.quantities.iter().enumerate() {
            match (&run, &self.empty) {
                (Err(reason), _) | (_, Err(reason)) => record(at, Count::none(*reason)),
                (Ok(run), Ok(empty)) => record(at, run.count(empty, *quantity)),
            }
        }
        if let Ok(run) = run {
            match self.runs {
                0 => self.first = Some(run),
                1 => self.rest = Some(run),
                _ => self.rest = self.rest.take().and_then(|rest| rest.plus(&run)),
            }
            self.runs += 1;
        }
    }

    /// Names the functions, in a summary of the same events.
    pub fn add_to(self, mut summary: Summary) -> Summary {
        let (sum, runs) = match summary.events.iter().all(|it| it.min() == it.max()) {
            true => (self.first, 1),
            false => (
                self.rest
                    .zip(self.first)
                    .and_then(|(rest, first)| rest.plus(&first)),
                self.runs,
            ),
        };
        if let (Some(sum), Ok(empty), Some(runs)) = (sum, &self.empty, NonZeroU64::new(runs)) {
            for (at, &quantity) in self.quantities.iter().enumerate() {
                let functions = sum.functions(empty, quantity).over(runs);
                summary =
                    summary.with_functions(at, functions, self.attributor.traces_calls(quantity));
            }
        }
        summary
    }
}
