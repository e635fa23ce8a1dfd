//! Benchmarks with no value: naming them, and failing the run at its end.
//!
//! A measurement cannot refuse a sample, and is never told a benchmark's name. However, criterion
//! drops a benchmark that has a sample of 0 before it compares or saves anything, and prints an error
//! with its name on standard output. So a missing sample is reported as 0, and that error is captured
//! and replaced by our own.

use std::io::{self, Write};
use std::ops::Range;
use std::process;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::counter::Missing;
use crate::event::Event;
use crate::sys::{HeldOutput, fail_at_exit};
use crate::text::Escaped;

const BEFORE_NAME: &str = "Criterion.rs ERROR: At least one measurement of benchmark ";
const AFTER_NAME: &str = " took zero time per iteration.";
/// Criterion names no benchmark under `cargo test`, `--profile-time` or cargo-criterion.
const UNNAMED: &str = "(unnamed benchmark)";

#[derive(Clone)]
pub(super) struct FailedBenchmark {
    pub name: String,
    pub event: Event,
    pub reason: Missing,
    is_saved: bool,
}

/// Standard output and the exit status belong to the process, so there is one of these.
pub(super) struct Failures {
    /// The benchmark that criterion is still sampling, if it has failed.
    current: Option<FailedBenchmark>,
    /// The event of a benchmark that fails if criterion stops sampling it now.
    unsettled: Option<Event>,
    output: Option<HeldOutput>,
    /// How many benchmarks criterion has dropped.
    pub dropped: u64,
    ended: Vec<FailedBenchmark>,
}

impl Failures {
    /// Locks the list, after printing any captured output. That output shows whether a failed
    /// benchmark has ended.
    pub fn up_to_date() -> MutexGuard<'static, Self> {
        static FAILURES: Mutex<Failures> = Mutex::new(Failures {
            current: None,
            unsettled: None,
            output: None,
            dropped: 0,
            ended: Vec::new(),
        });
        let mut failures = FAILURES.lock().unwrap_or_else(PoisonError::into_inner);
        failures.release_output();
        failures
    }

    pub fn has_current_failed(&self) -> bool {
        self.current.is_some()
    }

    /// Notes a sample with no value. It may be the last sample, so standard output is captured from
    /// here on to catch criterion's error.
    pub fn add_sample(&mut self, event: Event, reason: Missing) {
        self.fail_current(event, reason);
        self.output = HeldOutput::begin().ok();
        if self.output.is_none() {
            self.end_current();
        }
    }

    /// Notes a sample after which criterion would drop the benchmark, if its time were up.
    pub fn add_unsettled_sample(&mut self, event: Event) {
        self.unsettled = Some(event);
        self.output = HeldOutput::begin().ok();
    }

    fn fail_current(&mut self, event: Event, reason: Missing) {
        self.current.get_or_insert_with(|| FailedBenchmark {
            name: UNNAMED.to_owned(),
            event,
            reason,
            is_saved: false,
        });
        if !fail_at_exit(report) {
            self.end_current();
            self.report();
            process::exit(1);
        }
    }

    pub fn end_current(&mut self) {
        self.ended.extend(self.current.take());
    }

    /// The failures with this event that no earlier call has given.
    pub fn take_unsaved(&mut self, event: Event) -> Vec<FailedBenchmark> {
        let unsaved = (self.ended.iter_mut()).filter(|it| it.event == event && !it.is_saved);
        let take = |failure: &mut FailedBenchmark| {
            failure.is_saved = true;
            failure.clone()
        };
        unsaved.map(take).collect()
    }

    fn release_output(&mut self) {
        let unsettled = self.unsettled.take();
        let Some(Ok(mut written)) = self.output.take().map(HeldOutput::release) else {
            return;
        };
        let complaint = find_complaint(&written);
        self.dropped += u64::from(complaint.is_some());
        if let Some(event) = unsettled.filter(|_| complaint.is_some()) {
            self.fail_current(event, Missing::OutOfTime);
        }
        if let Some((complaint, name)) = complaint
            && let Some(failure) = &mut self.current
        {
            let result = format!("{name:<23} no value: {}", failure.reason);
            failure.name = name;
            written.splice(complaint, result.into_bytes());
            self.end_current();
        }
        // If the pipe is closed, criterion finds out when it prints its next line.
        let _ = io::stdout().write_all(&written);
    }

    fn report(&self) {
        for FailedBenchmark {
            name,
            event,
            reason,
            ..
        } in &self.ended
        {
            let name = Escaped(name);
            let _ = writeln!(
                io::stderr(),
                "pmcount: error: `{event}` has no value for `{name}`: {reason}"
            );
        }
    }
}

/// Lets the other benchmarks run, and then exits with 1.
pub(super) fn fail_run() {
    if !fail_at_exit(report) {
        process::exit(1);
    }
}

fn report() {
    let mut failures = Failures::up_to_date();
    failures.end_current();
    failures.report();
}

/// Where criterion's complaint is, and the name in it. A name may have several lines.
fn find_complaint(written: &[u8]) -> Option<(Range<usize>, String)> {
    let find = |from: usize, text: &str| {
        let mut windows = written[from..].windows(text.len());
        Some(from + windows.position(|window| window == text.as_bytes())?)
    };
    let start = find(0, BEFORE_NAME)?;
    let name_start = start + BEFORE_NAME.len();
    let name_end = find(name_start, AFTER_NAME)?;
    let name = String::from_utf8_lossy(&written[name_start..name_end]);
    Some((start..find(name_end, "\n")?, name.into_owned()))
}
