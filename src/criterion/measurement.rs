//! A reader behind criterion's `Measurement` trait.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::hint::black_box;
use std::io::{self, IsTerminal};

use criterion::measurement::{Measurement, ValueFormatter, WallTime};

use super::baselines::Baselines;
use super::error::SetupError;
use super::failure::Failures;
use super::format::{CountFormatter, FLOOR};
use super::meter::Meter;
use super::recordings::Recordings;
use super::saving::Saver;
use crate::counter::instrumented::{Activation, Engine, OpenRecording};
use crate::counter::{Count, Missing, Reader, Reading, calibration};
use crate::error::{Error, Result};
use crate::event::{Event, Unit};
use crate::sys::HeapReservation;
use crate::sys::translate::this_address;

/// Stands for a sample with no value. Addition saturates, so a sum of batches that includes one also
/// has no value.
const NO_VALUE: u64 = u64::MAX;

/// A criterion `Measurement` that counts one event, on this thread or on all.
///
/// [`config`](super::config) makes one, along with the settings that it needs. A value is a number
/// of events, or of nanoseconds; that is what `iter_custom` must return.
///
/// A benchmark that has a sample with no value is reported with the reason, and gets no result and
/// no baseline. The others still run, and the process then exits with status 1. To `iter_custom`,
/// `end` gives such a sample as `u64::MAX`.
pub struct EventMeasurement {
    meter: Meter,
    overhead: u64,
    formatter: CountFormatter,
    /// The samples taken since criterion last reported a benchmark.
    samples: Cell<Samples>,
    reported: Cell<usize>,
    /// Why the latest sample with no value had none.
    missing: Cell<Option<Missing>>,
    /// Held from one sample to the next, while the benchmark sets itself up.
    set_up_reservation: Cell<Option<HeapReservation>>,
    baselines: Option<Baselines>,
    saver: Option<Saver>,
    /// Only for translated counts that will be saved.
    recordings: Option<RefCell<Recordings>>,
}

#[derive(Clone, Copy, Default)]
struct Samples {
    taken: u64,
    zero: u64,
}

/// A sample that has been started. Dropping it, as a panic does, ends any stepping or translation.
// One pointer, so that criterion has nothing to copy while the event is counted.
pub struct OpenSample(Option<Box<Start>>);

struct Start {
    reading: Reading,
    activation: Option<Activation>,
    /// Takes the place of `activation` when counts by function are kept.
    recording: Option<OpenRecording>,
    /// An address in the function that started the sample.
    holder: u64,
    /// Declared last, so that it is freed after the engine has stopped, at full speed.
    reservation: Option<HeapReservation>,
}

impl EventMeasurement {
    /// A measurement alone, for `Criterion::with_measurement`. Sampling, plots and keeping the
    /// baselines of different events apart are then up to the caller.
    ///
    /// # Errors
    /// If the reader's event is absent, or gives no value.
    pub fn new(reader: Reader) -> Result<Self> {
        Self::of(Meter::Thread(reader))
    }

    pub(super) fn of(meter: Meter) -> Result<Self> {
        if let (true, Some(absence)) = (meter.is_absent(), meter.absent().pop()) {
            return Err(absence);
        }
        let mut measurement = Self {
            formatter: CountFormatter::new(meter.event()),
            meter,
            overhead: 0,
            samples: Cell::default(),
            reported: Cell::new(0),
            missing: Cell::new(None),
            set_up_reservation: Cell::new(None),
            baselines: None,
            saver: None,
            recordings: None,
        };
        // What other threads do during an empty sample is no cost of measuring.
        if measurement.meter.reader().is_some() {
            measurement.overhead = measurement.calibrate()?;
        }
        Ok(measurement)
    }

    /// The event that is counted.
    pub fn event(&self) -> Event {
        self.meter.event()
    }

    pub(super) fn meter(&self) -> &Meter {
        &self.meter
    }

    pub(super) fn overhead(&self) -> u64 {
        self.overhead
    }

    pub(super) fn watch(&mut self, baselines: Baselines) {
        self.baselines = Some(baselines);
    }

    pub(super) fn save_with(&mut self, saver: Saver) -> Result<()> {
        self.saver = Some(saver);
        let engine = self.meter.reader().and_then(Reader::engine);
        let attributor = engine.and_then(Engine::attributor);
        if let Some((attributor, quantity)) = attributor.zip(self.event().quantity()) {
            self.recordings = Some(Recordings::new(attributor, quantity).into());
            self.overhead = self.calibrate()?;
            self.with_recordings(Recordings::begin_sample);
            black_box(&*self).empty_sample();
            self.with_recordings(Recordings::end_empty_sample);
        }
        Ok(())
    }

    fn with_recordings<T>(&self, work: impl FnOnce(&mut Recordings) -> T) -> Option<T> {
        Some(work(&mut self.recordings.as_ref()?.borrow_mut()))
    }

    /// The least that an empty sample counts.
    fn calibrate(&self) -> Result<u64> {
        let rounds = match self.event().is_exact() {
            true => 2,
            false if self.meter.is_corrected() => 32,
            false => 256,
        };
        let least = calibration::least(1, rounds, &mut |counts| {
            counts[0] = black_box(self).empty_sample()
        })[0];
        least.value().ok_or_else(|| {
            let reason = least.missing().unwrap_or(Missing::NeverRan);
            Error::new(SetupError::Uncalibrated(self.event(), reason))
        })
    }

    /// Runs only what every caller must run between the two calls, so the calibration never takes off
    /// too much.
    #[inline(never)]
    fn empty_sample(&self) -> Count {
        // As a tail call, it would have this function's epilogue inside the sample.
        black_box(self.close(self.open(false, 0)))
    }

    /// This and `close` are never inlined, so the calibration and every benchmark run the same
    /// instructions.
    #[inline(never)]
    fn open(&self, steady_heap: bool, holder: u64) -> OpenSample {
        // Once a benchmark has failed, stepping it to the limit again would only waste time.
        let is_worth_counting = !Failures::up_to_date().has_current_failed();
        let reader = match &self.meter {
            Meter::Thread(reader) => reader,
            Meter::Process(process) => {
                process.begin();
                return OpenSample(None);
            }
        };
        let engine = reader.engine().filter(|_| is_worth_counting);
        let mut start = Box::new(Start {
            reading: reader.read(),
            activation: None,
            recording: None,
            holder,
            reservation: None,
        });
        start.reservation = steady_heap.then(HeapReservation::take);
        match engine.and(self.with_recordings(|it| it.attributor)) {
            Some(attributor) => start.recording = Some(attributor.begin()),
            None => start.activation = engine.map(Engine::activate),
        }
        start.reading = reader.read();
        OpenSample(Some(start))
    }

    #[inline(never)]
    fn close(&self, sample: OpenSample) -> Count {
        let end = match &self.meter {
            Meter::Thread(reader) => reader.read(),
            Meter::Process(process) => return process.end(),
        };
        let Some(sample) = sample.0 else {
            return Count::none(Missing::OtherReader);
        };
        let (start, holder) = (sample.reading, sample.holder);
        let recording = sample.recording.as_ref().map(|it| it.recording(holder));
        drop(sample);
        match recording.zip(self.recordings.as_ref()) {
            None => end.since(start),
            Some((Err(reason), _)) => Count::none(reason),
            Some((Ok(batch), recordings)) => recordings.borrow_mut().add_batch(batch),
        }
    }

    #[inline(never)]
    fn value_of(&self, count: Count) -> u64 {
        let value = count.value().map(|raw| raw.saturating_sub(self.overhead));
        let reason = match (value, self.meter.reader().and_then(Reader::step_limit)) {
            (Some(value), Some(limit)) if value > limit => Some(Missing::StepLimit),
            (Some(value), _) => return value,
            (None, _) => count.missing(),
        };
        self.missing.set(reason);
        NO_VALUE
    }

    /// Gives the buffers that a benchmark allocates before its sample the same alignment in every
    /// run. What `memcpy` executes depends on that.
    fn steady_heap_for_set_up(&self) {
        self.set_up_reservation.take();
        let reservation = self.meter.is_corrected().then(HeapReservation::take);
        self.set_up_reservation.set(reservation);
    }

    fn disclose_floor(Samples { taken, zero }: Samples) {
        // On a terminal, criterion has left its progress line open.
        let break_line = if io::stdout().is_terminal() { "\n" } else { "" };
        eprintln!(
            "{break_line}pmcount: {zero} of {taken} samples counted 0, which criterion refuses; \
             it got a floor of {FLOOR:.1e} that prints as 0, and a percentage against that means \
             nothing"
        );
    }
}

impl Measurement for EventMeasurement {
    type Intermediate = OpenSample;
    type Value = u64;

    #[inline(always)]
    fn start(&self) -> OpenSample {
        // The heap is laid out differently when criterion has loaded a baseline, so it is steadied
        // for each sample.
        self.open(self.meter.is_corrected(), this_address())
    }

    #[inline(always)]
    fn end(&self, sample: OpenSample) -> u64 {
        self.value_of(self.close(sample))
    }

    fn add(&self, first: &u64, second: &u64) -> u64 {
        first.saturating_add(*second)
    }

    /// Criterion asks for this before the first sample, and `to_f64` after each.
    fn zero(&self) -> u64 {
        self.with_recordings(Recordings::begin_sample);
        self.steady_heap_for_set_up();
        0
    }

    fn to_f64(&self, value: &u64) -> f64 {
        let mut failures = Failures::up_to_date();
        let missing = self.missing.get();
        if let Some(reason) =
            missing.filter(|_| *value == NO_VALUE || failures.has_current_failed())
        {
            self.samples.take();
            self.with_recordings(Recordings::drop_benchmark);
            failures.add_sample(self.event(), reason);
            return 0.0;
        }
        self.with_recordings(|it| it.end_sample(*value));
        self.steady_heap_for_set_up();
        let Samples { taken, zero } = self.samples.get();
        self.samples.set(Samples {
            taken: taken + 1,
            zero: zero + u64::from(*value == 0),
        });
        (*value as f64).max(FLOOR)
    }

    /// Criterion asks for this just before it prints a benchmark's result.
    fn formatter(&self) -> &dyn ValueFormatter {
        self.set_up_reservation.take();
        Failures::up_to_date().end_current();
        self.with_recordings(Recordings::end_benchmark);
        let samples = self.samples.take();
        if samples.taken > 0 {
            self.reported.set(self.reported.get() + 1);
        }
        if samples.zero > 0 {
            Self::disclose_floor(samples);
        }
        match self.event().unit() {
            Unit::Nanoseconds => WallTime.formatter(),
            Unit::Count | Unit::Bytes => &self.formatter,
        }
    }
}

impl Drop for EventMeasurement {
    fn drop(&mut self) {
        let mut failures = Failures::up_to_date();
        failures.end_current();
        let failed = failures.take_unsaved(self.event());
        if let Some(saver) = &self.saver {
            let recordings = self.recordings.as_mut().map(RefCell::get_mut);
            saver.finish(&self.meter, recordings, self.reported.get(), &failed);
        }
        drop(failures);
        if let Some(baselines) = &self.baselines {
            baselines.check();
        }
    }
}

impl fmt::Debug for EventMeasurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventMeasurement")
            .field("meter", &self.meter)
            .field("overhead", &self.overhead)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for OpenSample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenSample").finish_non_exhaustive()
    }
}

/// Callers rely on these, and a private field could take them away unnoticed.
const _: fn() = || {
    fn is_unwind_safe<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    is_unwind_safe::<OpenSample>();
};
