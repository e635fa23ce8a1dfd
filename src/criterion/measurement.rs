//! A reader behind criterion's `Measurement` trait.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::hint::black_box;
use std::io::{self, IsTerminal};
use std::sync::Once;

use criterion::measurement::{Measurement, ValueFormatter, WallTime};

use super::baselines::Baselines;
use super::benchmark::{Reported, RunningBenchmark, SampleInProgress};
use super::doubling::Doubling;
use super::error::SetupError;
use super::failure::Failures;
use super::format::{CountFormatter, FLOOR};
use super::meter::{self, Meter, ProcessMeter};
use super::saving::{Naming, Saver};
use crate::bench::bystanders::{self, Bystanders};
use crate::counter::instrumented::{
    Activation, Attributor, Enclosure, Engine, OpenRecording, Recording, Suspended,
};
use crate::counter::{Builder, Count, Missing, Reach, Reader, Reading, calibration};
use crate::error::{Error, Result};
use crate::event::{Event, Quantity, Unit};
use crate::sys::translate::this_address;
use crate::sys::{HeapReservation, procfs};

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
    /// `None` for a measurement that `config` did not make.
    builder: Option<Builder>,
    /// Whether we choose the iterations, and criterion does not.
    doubles: bool,
    /// Counts the functions and threads of a translated event.
    attributor: Option<Attributor>,
    /// What ran in an empty sample.
    empty: Option<Recording>,
    /// The benchmark that criterion is sampling, from its first sample on.
    benchmark: RefCell<Option<RunningBenchmark>>,
    /// How many benchmarks criterion had dropped when that one began.
    dropped: Cell<u64>,
    reported: RefCell<Vec<Reported>>,
    /// Why the latest sample with no value had none.
    missing: Cell<Option<Missing>>,
    /// Held from one sample to the next, while the benchmark sets itself up.
    set_up_reservation: Cell<Option<HeapReservation>>,
    baselines: Option<Baselines>,
    saver: Option<Saver>,
}

/// A sample that has been started. Dropping it, as a panic does, ends any stepping or translation.
// One pointer, so that criterion has nothing to copy while the event is counted.
pub struct OpenSample(Option<Box<BatchStart>>);

struct BatchStart {
    reading: Reading,
    activation: Option<Activation>,
    /// Takes the place of `activation` when counts by function are kept.
    recording: Option<OpenRecording>,
    /// An address in the function that started the sample.
    holder: u64,
    /// What the enclosure's other threads had run before.
    other_threads: Option<u64>,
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
            builder: None,
            doubles: false,
            attributor: None,
            empty: None,
            benchmark: RefCell::default(),
            dropped: Cell::new(0),
            reported: RefCell::default(),
            missing: Cell::new(None),
            set_up_reservation: Cell::new(None),
            baselines: None,
            saver: None,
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

    pub(super) fn save_with(&mut self, saver: Saver) {
        self.saver = Some(saver);
    }

    /// Has it count other threads, and choose the iterations if it `doubles`. `builder` is the one
    /// that its meter was opened with.
    pub(super) fn take_charge(&mut self, builder: Builder, doubles: bool) -> Result<()> {
        self.attributor = self
            .engine()
            .and_then(Engine::attributor)
            .filter(|_| doubles);
        if self.saves_cycles() {
            self.attributor = self.attributor.map(|it| it.with(Quantity::Cycles));
        }
        if self.attributor.is_some() {
            self.calibrate()?;
            self.benchmark.replace(Some(RunningBenchmark {
                sample: Some(SampleInProgress::default()),
                ..RunningBenchmark::default()
            }));
            black_box(&*self).empty_sample();
            let empty = self.benchmark.take().and_then(|it| it.sample?.recording);
            self.empty = empty.map(Recording::into_overhead);
            let overhead = self.empty.as_ref().zip(self.event().quantity());
            let overhead = overhead.and_then(|(empty, it)| empty.raw_count(it).value());
            self.overhead = overhead.unwrap_or(self.overhead);
        }
        if builder.reach().is_some() {
            self.attributor = self.attributor.map(Attributor::inheriting);
        }
        (self.builder, self.doubles) = (Some(builder.with_events(self.event())), doubles);
        self.enclose();
        Ok(())
    }

    /// Instructions miss some slowdowns, so the gate gets modelled cycles beside them.
    fn saves_cycles(&self) -> bool {
        self.saver.is_some() && self.event() == Event::INSTRUCTIONS_TRANSLATED
    }

    fn engine(&self) -> Option<Engine> {
        self.meter.reader().and_then(Reader::engine)
    }

    /// Keeps our own work out of the enclosure's count, which decides the iterations.
    fn suspend(&self) -> Option<Suspended> {
        self.engine().map(Engine::suspend)
    }

    /// Returns the threads that are not counted, if there is an enclosure.
    fn enclose(&self) -> Option<Vec<u32>> {
        let wants_threads = self.builder.as_ref().and_then(Builder::reach).is_some();
        let strangers = self
            .attributor
            .filter(|_| wants_threads)
            .map(meter::enter_enclosure);
        if strangers.is_none() {
            meter::close_enclosure();
        }
        strangers
    }

    fn new_benchmark(&self, strangers: Option<&[u32]>) -> RunningBenchmark {
        let threads = procfs::other_threads();
        let builder = self.builder.as_ref();
        // The wall clock runs on while this thread waits for others.
        let reach = builder
            .and_then(Builder::reach)
            .filter(|_| self.event() != Event::WALL_TIME);
        let bystanders = reach.map(|reach| match strangers {
            Some(strangers) => {
                // A pool may still be spinning after criterion's analysis, or an earlier benchmark.
                bystanders::settle(&threads);
                Bystanders::new(
                    Reach {
                        new_threads: true,
                        ..Reach::default()
                    },
                    strangers,
                )
            }
            None => Bystanders::new(reach, &threads),
        });
        let counts_work = self.meter.is_corrected();
        RunningBenchmark {
            doubling: self
                .doubles
                .then(|| Doubling::new(self.event(), counts_work)),
            bystanders,
            builder: builder.filter(|_| self.engine().is_none()).cloned(),
            varies: !counts_work,
            ..RunningBenchmark::default()
        }
    }

    /// Does nothing within a sample, where `iter_batched` asks for a zero too.
    fn begin_sample(&self) {
        let suspended = self.suspend();
        let dropped = Failures::up_to_date().dropped;
        let mut slot = self.benchmark.borrow_mut();
        let has_ended =
            |it: &mut RunningBenchmark| it.doubling.as_ref().is_some_and(Doubling::has_ended);
        let is_dropped = self.dropped.replace(dropped) != dropped;
        slot.take_if(|it| is_dropped || has_ended(it));
        drop(suspended);
        if slot.as_ref().is_some_and(|it| it.sample.is_some()) {
            return;
        }
        let strangers = self.enclose();
        let benchmark = slot.get_or_insert_with(|| self.new_benchmark(strangers.as_deref()));
        if let Some((bystanders, strangers)) = benchmark.bystanders.as_mut().zip(strangers) {
            bystanders.add_threads(&strangers);
        }
        benchmark.sample = Some(SampleInProgress {
            enclosed_before: Enclosure::totals().map(|it| it.all_threads),
            ..SampleInProgress::default()
        });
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
        let suspended = self.suspend();
        let mut benchmark = self.benchmark.borrow_mut();
        // Once a benchmark has failed, stepping it to the limit again would only waste time.
        let has_failed = Failures::up_to_date().has_current_failed();
        if !benchmark.as_ref().is_none_or(RunningBenchmark::is_counting) {
            return OpenSample(None);
        }
        benchmark.iter_mut().for_each(RunningBenchmark::begin_batch);
        let reader = match (
            benchmark.as_ref().and_then(|it| it.wider.as_ref()),
            &self.meter,
        ) {
            (None, Meter::Thread(reader)) => reader,
            (Some(process), _) => return OpenSample::on(process),
            (None, Meter::Process(process)) => return OpenSample::on(process),
        };
        let iterations = benchmark.as_ref().map_or(1, RunningBenchmark::iterations);
        drop(benchmark);
        let engine = reader.engine().filter(|_| !has_failed);
        let mut start = Box::new(BatchStart {
            reading: reader.read(),
            activation: None,
            recording: None,
            holder,
            other_threads: None,
            reservation: None,
        });
        start.reservation = steady_heap.then(HeapReservation::take);
        drop(suspended);
        match engine.and(self.attributor) {
            Some(attributor) => {
                start.other_threads = Enclosure::totals().map(|it| it.other_threads);
                start.recording = Some(attributor.begin());
            }
            None => start.activation = engine.map(|it| it.for_iterations(iterations).activate()),
        }
        if start.recording.is_none() {
            start.reading = reader.read();
        }
        OpenSample(Some(start))
    }

    #[inline(never)]
    fn close(&self, sample: OpenSample) -> Count {
        let (Meter::Thread(reader), Some(mut sample)) = (&self.meter, sample.0) else {
            return self.close_on_all_threads();
        };
        let (end, recording) = match &sample.recording {
            Some(open) => (sample.reading, Some(open.recording(sample.holder))),
            None => (reader.read(), None),
        };
        (sample.recording, sample.activation) = (None, None);
        let other_threads = sample.other_threads.and_then(|_| Enclosure::totals());
        let has_other_threads = other_threads.map(|it| it.other_threads) != sample.other_threads;
        let _suspended = self.suspend();
        let count = match recording.as_ref().zip(self.event().quantity()) {
            None => end.since(sample.reading),
            Some((Err(reason), _)) => Count::none(*reason),
            Some((Ok(batch), quantity)) => batch.raw_count(quantity),
        };
        drop(sample);
        if let Some(benchmark) = &mut *self.benchmark.borrow_mut() {
            benchmark.varies |= has_other_threads;
            benchmark.end_batch(recording.and_then(Result::ok));
        }
        count
    }

    /// Also closes a batch that is not counted.
    #[inline(never)]
    fn close_on_all_threads(&self) -> Count {
        let mut benchmark = self.benchmark.borrow_mut();
        let count = match (
            benchmark.as_ref().and_then(|it| it.wider.as_ref()),
            &self.meter,
        ) {
            _ if !benchmark.as_ref().is_none_or(RunningBenchmark::is_counting) => {
                return Count::none(Missing::NeverRan);
            }
            (Some(process), _) => process.end(),
            (None, Meter::Process(process)) => process.end(),
            (None, Meter::Thread(_)) => return Count::none(Missing::OtherReader),
        };
        benchmark.iter_mut().for_each(|it| it.end_batch(None));
        count
    }

    #[inline(never)]
    fn value_of(&self, count: Count) -> u64 {
        let benchmark = self.benchmark.borrow();
        let iterations = benchmark.as_ref().map_or(1, RunningBenchmark::iterations);
        let limit = self
            .engine()
            .and_then(|it| it.for_iterations(iterations).limit());
        let value = count.value().map(|raw| raw.saturating_sub(self.overhead));
        let reason = match (value, limit) {
            (Some(value), Some(limit)) if value > limit => Some(Missing::StepLimit),
            (Some(value), _) => return value,
            (None, _) => count.missing(),
        };
        if benchmark.as_ref().is_none_or(RunningBenchmark::is_counting) {
            self.missing.set(reason);
        }
        NO_VALUE
    }

    /// Gives the buffers that a benchmark allocates before its sample the same alignment in every
    /// run. What `memcpy` executes depends on that.
    fn steady_heap_for_set_up(&self) {
        let _suspended = self.suspend();
        self.set_up_reservation.take();
        let reservation = self.meter.is_corrected().then(HeapReservation::take);
        self.set_up_reservation.set(reservation);
    }

    fn disclose_floor() {
        static DISCLOSED: Once = Once::new();
        DISCLOSED.call_once(|| {
            warn(format_args!(
                "criterion refuses a sample that counts 0, so each gets a floor of {FLOOR:.1e} that \
                 prints as 0, and a percentage against that means nothing"
            ))
        });
    }
}

fn warn(message: fmt::Arguments<'_>) {
    // On a terminal, criterion has left its progress line open.
    let break_line = if io::stdout().is_terminal() { "\n" } else { "" };
    eprintln!("{break_line}pmcount: {message}");
}

impl OpenSample {
    fn on(process: &ProcessMeter) -> Self {
        process.begin();
        Self(None)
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
        self.begin_sample();
        self.steady_heap_for_set_up();
        0
    }

    fn to_f64(&self, value: &u64) -> f64 {
        let enclosed = Enclosure::totals().map(|it| it.all_threads);
        let _suspended = self.suspend();
        let mut failures = Failures::up_to_date();
        let mut slot = self.benchmark.borrow_mut();
        let benchmark = slot.get_or_insert_default();
        let closing = benchmark.doubling.as_mut().and_then(Doubling::end);
        let has_failed = (*value == NO_VALUE && closing.is_none()) || failures.has_current_failed();
        if let Some(reason) = self.missing.get().filter(|_| has_failed) {
            (benchmark.sample, benchmark.samples, benchmark.zeros) = (None, 0, 0);
            failures.add_sample(self.event(), reason);
            return closing
                .or_else(|| benchmark.doubling.as_mut().map(Doubling::fail))
                .unwrap_or(0.0);
        }
        if let Some(answer) = closing {
            return answer;
        }
        let answer = benchmark.end_sample(self.event(), *value, enclosed);
        if answer.is_some() {
            failures.add_unsettled_sample(self.event());
        }
        self.steady_heap_for_set_up();
        answer.unwrap_or((*value as f64).max(FLOOR))
    }

    /// Criterion asks for this just before it prints a benchmark's result.
    fn formatter(&self) -> &dyn ValueFormatter {
        let _suspended = self.suspend();
        self.set_up_reservation.take();
        let mut failures = Failures::up_to_date();
        failures.end_current();
        let is_dropped = self.dropped.replace(failures.dropped) != failures.dropped;
        drop(failures);
        if let Some(benchmark) = self
            .benchmark
            .take()
            .filter(|it| it.samples > 0 && !is_dropped)
        {
            let mean = benchmark.doubling.as_ref().and_then(|it| it.mean(false));
            if mean.map_or(benchmark.zeros > 0, |mean| mean.total == 0) {
                Self::disclose_floor();
            }
            let reported = benchmark.report();
            if let Some(work) = reported.uncounted {
                warn(format_args!(
                    "warning: this result will pass no gate: {work}"
                ));
            }
            self.reported.borrow_mut().push(reported);
        }
        match self.event().unit() {
            Unit::Nanoseconds => WallTime.formatter(),
            Unit::Count | Unit::Bytes => &self.formatter,
        }
    }
}

impl Drop for EventMeasurement {
    fn drop(&mut self) {
        meter::leave_enclosure();
        let mut failures = Failures::up_to_date();
        failures.end_current();
        let failed = failures.take_unsaved(self.event());
        if let Some(saver) = &self.saver {
            let naming = self
                .attributor
                .zip(self.empty.as_ref())
                .map(|(attributor, empty)| Naming {
                    attributor,
                    empty,
                    has_cycles: self.saves_cycles(),
                });
            saver.finish(&self.meter, naming, self.reported.take(), &failed);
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
