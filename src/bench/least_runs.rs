//! Keeping what ran in the least run of each translated event.

use super::summary::Summary;
use crate::counter::instrumented::{Attributor, Recording};
use crate::counter::{Count, Missing};
use crate::event::{Event, Quantity};

pub(super) struct LeastRuns {
    attributor: Attributor,
    empty: Result<Recording, Missing>,
    /// For each event, in order.
    least: Vec<(Quantity, Option<Recording>)>,
}

impl LeastRuns {
    /// `None` unless the attributor counts all the events.
    pub fn new(attributor: Attributor, events: &[Event]) -> Option<Self> {
        let unrecorded = |event: &Event| Some((event.quantity()?, None));
        Some(Self {
            least: events.iter().map(unrecorded).collect::<Option<_>>()?,
            empty: attributor.record_nothing(),
            attributor,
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
        if let Some(record) = record {
            self.compare(&recording, record);
        }
        output
    }

    fn compare(&mut self, run: &Result<Recording, Missing>, record: &mut dyn FnMut(usize, Count)) {
        for (at, (quantity, least)) in self.least.iter_mut().enumerate() {
            match (run, &self.empty) {
                (Err(reason), _) | (_, Err(reason)) => record(at, Count::none(*reason)),
                (Ok(run), Ok(empty)) => {
                    let value = |it: &Recording| it.count(empty, *quantity).value();
                    if least.as_ref().is_none_or(|least| value(run) < value(least)) {
                        *least = run.try_clone();
                    }
                    record(at, run.count(empty, *quantity));
                }
            }
        }
    }

    /// Names the functions, in a summary of the same events.
    pub fn add_to(self, mut summary: Summary) -> Summary {
        for (at, (quantity, least)) in self.least.iter().enumerate() {
            if let (Some(least), Ok(empty)) = (least, &self.empty) {
                let wants_calls = self.attributor.traces_calls(*quantity);
                summary =
                    summary.with_functions(at, least.functions(empty, *quantity), wants_calls);
            }
        }
        summary
    }
}
