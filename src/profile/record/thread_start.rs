//! A thread's first span, which opens its counters and measures the profiler's own cost.

use std::num::NonZeroU32;
use std::rc::Rc;
use std::sync::Arc;

use super::local::{self, ThreadStage};
use super::pause::pause;
use super::profiler::Profiler;
use super::recorder::Recorder;
use super::sink::Sink;
use super::{calibrate, entries};
use crate::counter::instrumented::Engine;
use crate::counter::{Handle, ReadPath};
use crate::error::{Error, Result};
use crate::profile::format::{Calibration, PauseCause, ThreadEntry, tag};
use crate::sys;

const UNCALIBRATED: &str = "its counters kept stopping while the profiler measured its own cost";

impl Profiler {
    #[cold]
    #[inline(never)]
    pub(super) fn find_recorder(&self) -> Option<Rc<Recorder>> {
        let sink = self.sink().filter(|_| !local::are_hidden())?;
        let (key, mut found) = (self.key?, None);
        let mut find = || {
            // The thread may be inside a translated region of a reader, or of another profiler.
            let _suspended = sink.engine.map(Engine::suspend);
            found = local::find_or_start(key, |stage| {
                sink.is_recording()
                    .then(|| self.start_thread(sink, stage))
                    .flatten()
            });
        };
        let is_starting = sink.is_recording() && !local::has_started(key);
        match is_starting.then(local::any_in_span).flatten() {
            Some(other) => pause(&other, PauseCause::Label, &mut find),
            None => find(),
        }
        found
    }

    fn start_thread(&self, sink: &Arc<Sink>, stage: ThreadStage) -> Option<Rc<Recorder>> {
        let key = self.key?;
        let mut entry = ThreadEntry {
            id: sys::thread_id(),
            name: thread_name(stage),
            failure: String::new(),
            calibration: vec![Calibration::default(); sink.header.events.len()],
            absences: Vec::new(),
        };
        // A thread with no counters still records its spans, as lost ones.
        let recorder = self
            .calibrated_recorder(key, sink, &mut entry)
            .unwrap_or_else(|failure| {
                entry.failure = failure.to_string();
                new_recorder(key, sink, None)
            });
        recorder.buffer.restart_offsets(tag::END);
        recorder
            .thread
            .set(sink.start_thread(&entry, &recorder.buffer)?)
            .ok()?;
        Some(recorder)
    }

    fn calibrated_recorder(
        &self,
        key: NonZeroU32,
        sink: &Arc<Sink>,
        entry: &mut ThreadEntry,
    ) -> Result<Rc<Recorder>, Box<dyn std::error::Error>> {
        let counters = Handle::open_reader(sink.builder.clone())?;
        let absences = absences(&counters);
        if absences.len() == sink.header.events.len() {
            return Err(absences[0].1.clone().into());
        }
        let _confined = counters.go_where_it_counts();
        // Translated and stepped counts have no noise, so one round is enough.
        let rounds = if counters.engine().is_some() { 1 } else { 3 };
        let recorder = new_recorder(key, sink, Some(counters));
        local::make_current(Some(Rc::clone(&recorder)));
        let calibration = calibrate::calibrate(self, &recorder, rounds);
        local::make_current(None);
        entry.calibration = calibration.ok_or(UNCALIBRATED)?;
        entry.absences = (absences.into_iter())
            .map(|(event, error)| (event, error.to_string()))
            .collect();
        Ok(recorder)
    }
}

fn new_recorder(key: NonZeroU32, sink: &Arc<Sink>, counters: Option<Handle>) -> Rc<Recorder> {
    let entries = entries::for_counters(counters.as_ref());
    Rc::new(Recorder::new(key, Arc::clone(sink), counters, entries))
}

/// The position of each optional event that could not be opened, and why.
fn absences(counters: &Handle) -> Vec<(usize, Error)> {
    let (columns, errors) = (counters.columns(), counters.absent());
    let absent = (0..columns.len()).filter(|at| columns[*at].path == ReadPath::Absent);
    // The errors start with those of events that were passed over, which have no column.
    let mut absences: Vec<_> = absent.rev().zip(errors.iter().rev().cloned()).collect();
    absences.reverse();
    absences
}

fn thread_name(stage: ThreadStage) -> String {
    const MAX_CHARS: usize = 256;
    match stage {
        ThreadStage::Running => {
            let thread = std::thread::current();
            let name = thread.name().unwrap_or_default();
            name.chars().take(MAX_CHARS).collect()
        }
        // By now `thread::current` may panic.
        ThreadStage::Exiting => "(exiting)".to_owned(),
    }
}
