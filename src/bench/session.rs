//! Counting the runs of a repeat, on whichever threads their work is done.

use std::hint::black_box;
use std::num::NonZeroU64;

use super::bystanders::Bystanders;
use super::mean;
use super::samples::Series;
use super::summary::Summary;
use crate::counter::instrumented::{Attributor, Enclosed, Enclosure, Engine, Recording};
use crate::counter::{Builder, Count, Handle, Missing, Reach, calibration};
use crate::error::Result;
use crate::event::{Event, Quantity};
use crate::host::steady::record::Measures;
use crate::sys::translate::Suspension;
use crate::sys::{HeapReservation, procfs};

/// How many empty regions are measured to find the bracket's cost.
const EMPTY_RUNS: usize = 8;

/// What the runs of one repeat are counted with.
pub(super) struct RepeatSession {
    pub handle: Handle,
    pub recorded: Option<RecordedRuns>,
    pub enclosure: Option<Enclosure>,
    pub bystanders: Option<Bystanders>,
    pub brackets: Vec<Option<u64>>,
    steadies_heap: bool,
    /// Whether another thread's work was counted.
    pub has_other_threads: bool,
    /// The instructions of the runs with their set-up, if they are translated.
    enclosed_count: u64,
}

impl RepeatSession {
    pub fn open(builder: &Builder) -> Result<Self> {
        let mut handle = Handle::open(builder.clone())?;
        let events = handle.events();
        // The wall clock runs on while this thread waits for others.
        let mut reach = builder.reach().filter(|_| events != [Event::WALL_TIME]);
        let mut attributor = handle.engine().and_then(Engine::attributor);
        let encloses = attributor.is_some() && reach.is_some();
        if encloses {
            attributor = attributor.map(Attributor::inheriting);
            reach = Some(Reach {
                new_threads: true,
                ..Reach::default()
            });
        }
        let recorded = attributor.and_then(|it| RecordedRuns::new(it, &events));
        Ok(Self {
            brackets: match recorded {
                Some(_) => Vec::new(),
                None => bracket_costs(&mut handle, events.len()),
            },
            handle,
            recorded,
            bystanders: reach.map(|reach| Bystanders::new(reach, &procfs::other_threads())),
            // Earlier code, such as that which found the CPU's features, has left its own free chunks.
            steadies_heap: Measures::in_force().is_portable(),
            has_other_threads: false,
            enclosed_count: 0,
            enclosure: attributor.filter(|_| encloses).map(Enclosure::open),
        })
    }

    /// Runs the set-up and the region once. With no `record` this is a warm-up.
    pub fn run<I, T>(
        &mut self,
        setup: &mut impl FnMut() -> I,
        region: &mut impl FnMut(&mut I) -> T,
        record: Option<&mut dyn FnMut(usize, Count)>,
    ) {
        let is_counted = record.is_some();
        let _heap = {
            let _suspended = self.handle.engine().map(Engine::suspend);
            self.steadies_heap.then(HeapReservation::take)
        };
        let first = self.enclosure.as_ref().and_then(|_| Enclosure::totals());
        let mut input = setup();
        let before = self.enclosed();
        self.bystanders
            .iter_mut()
            .for_each(Bystanders::begin_region);
        let region = || region(&mut input);
        let output = black_box(match &mut self.recorded {
            Some(recorded) => recorded.measure(region, record),
            None => self.handle.measure(region, record),
        });
        self.bystanders.iter_mut().for_each(Bystanders::end_region);
        if let (true, Some(before), Some(after)) = (is_counted, before, self.enclosed()) {
            self.has_other_threads |= after.other_threads != before.other_threads;
            self.enclosed_count += after
                .all_threads
                .saturating_sub(first.unwrap_or(before).all_threads);
        }
        drop(output);
    }

    /// Reopens the enclosure if something has ended it. Its threads are then no longer counted.
    fn enclosed(&mut self) -> Option<Enclosed> {
        let enclosure = self.enclosure.as_mut()?;
        Enclosure::totals().or_else(|| {
            enclosure.renew();
            self.bystanders.as_mut()?.add_threads(enclosure.strangers());
            Enclosure::totals()
        })
    }

    /// If the warm-up had work done elsewhere, has the kernel count that too.
    pub fn end_warm_up(&mut self, builder: &Builder) -> Option<()> {
        let bystanders = self.bystanders.as_mut()?;
        let work = (self.handle.engine().is_none()).then(|| bystanders.uncounted());
        bystanders.forget();
        let wider = bystanders.widen(builder, work??)?;
        let (reach, events) = (wider.reach()?, self.handle.events());
        self.handle = Handle::open(wider)
            .ok()
            .filter(|it| it.events() == events)?;
        self.brackets = bracket_costs(&mut self.handle, events.len());
        self.bystanders = Some(Bystanders::new(reach, &procfs::other_threads()));
        self.has_other_threads = true;
        Some(())
    }

    /// Whether the runs are long, or more of them would be of no use.
    pub fn has_enough(&mut self, series: &Series) -> bool {
        let counted = series
            .samples
            .iter()
            .map(|it| it.figure().unwrap_or(u64::MAX));
        let count = counted
            .fold(0, u64::saturating_add)
            .max(self.enclosed_count);
        count >= mean::long_count(series.event)
            || self
                .bystanders
                .as_mut()
                .is_some_and(|it| it.uncounted().is_some())
    }
}

/// The least that each event counts for an empty region: 0 where a reader takes its cost off.
fn bracket_costs(handle: &mut Handle, events: usize) -> Vec<Option<u64>> {
    let least = calibration::least(events, EMPTY_RUNS, &mut |counts| {
        handle.measure(|| (), Some(&mut |at, count| counts[at] = count))
    });
    least.iter().map(Count::estimate).collect()
}

/// What ran in all the runs of translated events.
pub(super) struct RecordedRuns {
    attributor: Attributor,
    /// The quantity of each event, in order.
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
