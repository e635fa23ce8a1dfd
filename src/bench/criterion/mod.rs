//! Event counts in [criterion](https://docs.rs/criterion/0.8) 0.8 benchmarks.
//!
//! ```
//! use criterion::{criterion_group, criterion_main};
//! use pmcount::criterion::{Criterion, config};
//!
//! fn parsing(c: &mut Criterion) {
//!     c.bench_function("parse", |b| b.iter(|| std::hint::black_box("1.5").parse::<f64>()));
//! }
//!
//! criterion_group! {
//!     name = benches;
//!     // With a PMU, try "instructions-minus-irqs:u".
//!     config = config("page-faults").unwrap();
//!     targets = parsing
//! }
//! criterion_main!(benches);
//! ```
//!
//! | Variable | Effect |
//! |---|---|
//! | `PMCOUNT_EVENT` | Counts this event in place of the one in the code |
//! | `PMCOUNT_RESULTS` | Saves the results of this `cargo bench` in that file, for `pmcount diff` |
//!
//! What is counted, the machine's caveats and any floor are noted on standard error.

mod directory;
mod error;
mod format;
mod measurement;
mod run;
mod saving;

use std::env;
use std::time::Duration;

pub use measurement::{EventMeasurement, OpenSample};

use crate::{Builder, Counter, Error, Event, IntoEvents, ReadPath, Reader, Result, Unit, event};
use error::SetupError;
use saving::Saver;

const EVENT_VARIABLE: &str = "PMCOUNT_EVENT";

/// What the `config` functions return, and benchmark functions take.
pub type Criterion = ::criterion::Criterion<EventMeasurement>;

/// A `Criterion` that counts `event`, or the one in `PMCOUNT_EVENT`, on this thread.
///
/// Each event has its own baselines. User-mode instructions and branches, and faults, are counted
/// in 10 samples of one iteration, with no noise threshold. Other events keep criterion's sampling.
///
/// # Errors
/// As [`Builder::reader`], and if the file in `PMCOUNT_RESULTS` cannot be written.
pub fn config(event: impl IntoEvents) -> Result<Criterion> {
    config_with(Counter::builder(event))
}

/// Like [`config`], with a builder's options. They also apply to an event from `PMCOUNT_EVENT`.
///
/// ```
/// let builder = pmcount::Counter::builder("page-faults").step_limit(10_000_000);
/// let criterion = pmcount::criterion::config_with(builder)?;
/// # Ok::<(), pmcount::Error>(())
/// ```
///
/// # Errors
/// As [`config`].
pub fn config_with(builder: Builder) -> Result<Criterion> {
    configure(|| match event_override() {
        None => builder.reader(),
        Some(name) => builder
            .with_events(name)
            .reader()
            .map_err(SetupError::of_override),
    })
}

/// Like [`config`], with the first of `events` that this machine can count. It prints which.
///
/// `instructions-stepped:u` needs no PMU, but takes about 10 µs an instruction in a virtual machine.
///
/// ```
/// let criterion = pmcount::criterion::config_first_of("instructions:u,task-clock")?;
/// # Ok::<(), pmcount::Error>(())
/// ```
///
/// # Errors
/// If a name is bad or none of the events can be counted, and as [`config`].
pub fn config_first_of(events: impl IntoEvents) -> Result<Criterion> {
    configure(|| match event_override() {
        None => first_reader(events),
        Some(names) => first_reader(names).map_err(SetupError::of_override),
    })
}

fn event_override() -> Option<String> {
    let name = env::var_os(EVENT_VARIABLE).filter(|name| !name.is_empty())?;
    Some(name.to_string_lossy().into_owned())
}

fn first_reader(events: impl IntoEvents) -> Result<Reader> {
    let mut refusals = Vec::new();
    for event in event::collect(events)? {
        match Counter::builder(event).reader() {
            Ok(reader) => {
                for refusal in refusals {
                    eprintln!("pmcount: skipped: {refusal}");
                }
                return Ok(reader);
            }
            Err(refusal) => refusals.push(refusal),
        }
    }
    Err(Error::new(SetupError::NoEvent(refusals)))
}

fn configure(open: impl FnOnce() -> Result<Reader>) -> Result<Criterion> {
    let home = directory::home();
    let results_file = saving::claim_file(&home)?;
    let mut measurement = EventMeasurement::new(open()?)?;
    let event = measurement.event();
    let is_exact = is_exact(measurement.reader());
    let output = directory::of_event(&home, event);
    if let Some(file) = results_file {
        measurement.save_with(Saver::new(file, &output));
    }
    announce(&measurement, is_exact);

    let mut criterion = ::criterion::Criterion::default()
        .with_measurement(measurement)
        .output_directory(&output);
    if event.unit() != Unit::Nanoseconds {
        // Plotting panics on samples that are all equal, which any count can give.
        criterion = criterion.without_plots();
    }
    if is_exact {
        // Iterations follow the clock unless there is no time for a second one, and the share of
        // the loop's entry in each would then differ from run to run.
        criterion = criterion
            .warm_up_time(Duration::from_nanos(1))
            .measurement_time(Duration::from_nanos(1))
            .sample_size(10)
            .nresamples(10_000)
            .noise_threshold(1e-12);
    }
    Ok(criterion)
}

/// Whether the same code gives the same count.
fn is_exact(reader: &Reader) -> bool {
    let faults = [
        Event::PAGE_FAULTS,
        Event::MINOR_FAULTS,
        Event::MAJOR_FAULTS,
        Event::ALIGNMENT_FAULTS,
        Event::EMULATION_FAULTS,
    ];
    reader.is_corrected() || faults.contains(&reader.event().at_levels_of(Event::PAGE_FAULTS))
}

fn announce(measurement: &EventMeasurement, is_exact: bool) {
    let reader = measurement.reader();
    let origin = event_override().map_or(String::new(), |_| format!(" (from {EVENT_VARIABLE})"));
    let cost = match reader.path() {
        ReadPath::Stepped => ", at about 10 microseconds an instruction in a virtual machine",
        _ => "",
    };
    let (event, path) = (reader.event(), reader.path());
    eprintln!("pmcount: counting {event}{origin} by {path}{cost}");
    if let overhead @ 1.. = measurement.overhead() {
        eprintln!("pmcount: an empty sample counts {overhead}, which is taken off");
    }
    if is_exact {
        eprintln!(
            "pmcount: a sample is one iteration on purpose; ignore criterion's warning about the \
             target time"
        );
    }
    for caveat in reader.caveats() {
        eprintln!("pmcount: caveat: {caveat}");
    }
}
