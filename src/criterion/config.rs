//! Setting criterion up to count an event.

use std::sync::{Mutex, PoisonError};

use super::baselines::Baselines;
use super::measurement::EventMeasurement;
use super::meter::Meter;
use super::results_file::ResultsFile;
use super::saving::Saver;
use super::{directory, doubling};
use crate::counter::environment::EVENT_VARIABLE;
use crate::counter::instrumented::Engine;
use crate::counter::{Builder, Counter, Reader};
use crate::error::Result;
use crate::event::{Event, IntoEvents, Unit};

/// The exact counts come first, and a clock last, so that a suite runs on any machine.
const DEFAULT_EVENTS: &str =
    "instructions-minus-irqs:u,instructions-translated:u,instructions:u,wall-time";

/// What the `config` functions return, and benchmark functions take.
pub type Criterion = ::criterion::Criterion<EventMeasurement>;

/// A `Criterion` that counts `event`, or the one in `PMCOUNT_EVENT`.
///
/// Each event has its own baselines. User-mode instructions and branches, and faults, get the mean of
/// a number of iterations that depends on counts alone, with no noise threshold. Other events keep criterion's sampling.
///
/// # Errors
/// As [`Builder::reader`], and if the file in `PMCOUNT_RESULTS` cannot be written.
pub fn config(event: impl IntoEvents) -> Result<Criterion> {
    config_with(Counter::builder(event))
}

/// Like [`config`], with a builder's options. They also apply to an event from `PMCOUNT_EVENT`.
/// The builder may be that of [`Counter::first_of`], and its target may be
/// [`Target::ThisProcess`](crate::Target::ThisProcess).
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
    let home = directory::home();
    let results_file = ResultsFile::claim()?;
    let builder = builder.with_environment()?;
    let is_from_environment = builder.is_from_environment();
    let mut measurement = EventMeasurement::of(Meter::open(builder.clone())?)?;
    let event = measurement.event();
    let reader = measurement.meter().reader();
    let is_exact = reader.is_some_and(is_exact);
    let mut output = directory::of_event(&home, event, reader.is_none());
    if results_file.is_some() || doubling::is_sampling() {
        output = directory::claim(output);
    }
    measurement.watch(Baselines::of(&output));
    if let Some(file) = results_file {
        measurement.save_with(Saver::begin(file, &output)?);
    }
    let quick = is_exact.then(doubling::quick_criterion).flatten();
    let doubles = quick.is_some();
    let criterion = quick.unwrap_or_default();
    measurement.take_charge(builder, doubles)?;
    announce(&measurement, is_from_environment);

    let mut criterion = criterion
        .with_measurement(measurement)
        .output_directory(&output);
    if event.unit() != Unit::Nanoseconds {
        // Plotting panics on samples that are all equal, which any count can give.
        criterion = criterion.without_plots();
    }
    if doubles {
        criterion = criterion.nresamples(10_000).noise_threshold(1e-12);
    }
    Ok(criterion)
}

/// Like [`config`], with the first of `events` that this machine can count. It prints which.
///
/// ```
/// let criterion = pmcount::criterion::config_first_of("instructions:u,instructions-translated:u,wall-time")?;
/// # Ok::<(), pmcount::Error>(())
/// ```
///
/// # Errors
/// If a name is bad or none of the events can be counted, and as [`config`].
pub fn config_first_of(events: impl IntoEvents) -> Result<Criterion> {
    config_with(Counter::first_of(events))
}

/// The configuration of a `criterion_group!` that has none of its own.
pub fn __config_or_exit() -> Criterion {
    config_first_of(DEFAULT_EVENTS).unwrap_or_else(|error| {
        eprintln!("pmcount: error: {error}");
        std::process::exit(1)
    })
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

/// Each group has a `Criterion` of its own. One that counts as the last did has nothing to add.
fn announce(measurement: &EventMeasurement, is_from_environment: bool) {
    static LAST: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let meter = measurement.meter();
    let mut lines = Vec::from_iter(meter.absent().iter().map(|it| format!("skipped: {it}")));
    let origin = match is_from_environment {
        true => format!(" (from {EVENT_VARIABLE})"),
        false => String::new(),
    };
    let cost = match (meter.reader().and_then(Reader::engine)).is_some_and(Engine::is_slow) {
        true => ", at about 10 microseconds an instruction in a virtual machine",
        false => "",
    };
    let way = match meter.reader() {
        Some(reader) => format!("by {}", reader.path()),
        None => "on all threads".to_owned(),
    };
    lines.push(format!("counting {}{origin} {way}{cost}", meter.event()));
    lines.extend(meter.caveats().iter().map(|it| format!("caveat: {it}")));
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if *last == lines {
        return;
    }
    lines.iter().for_each(|it| eprintln!("pmcount: {it}"));
    *last = lines;
    if let overhead @ 1.. = measurement.overhead() {
        eprintln!("pmcount: an empty sample counts {overhead}, which is taken off");
    }
}
