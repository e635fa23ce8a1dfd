//! One event, read from user space.

use std::fmt;

use super::reader_core::ReaderCore;
use crate::counter::count::{Caveat, Count, Missing, ReadPath};
use crate::counter::instrumented::{Engine, NoFunctions};
use crate::counter::request::{Options, RequestedEvent};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::functions::Functions;
use crate::sys::{self, Fence, Ran, Readable, Region, Routine, SplitStamp};

/// One event of this thread, read with `rdpmc` where the machine allows it.
///
/// It counts from the moment it is opened. On the [`Rdpmc`](ReadPath::Rdpmc) path a read is a fixed
/// run of instructions with no system call, lock or allocation.
///
/// ```
/// use pmcount::Counter;
///
/// // With a PMU, try "instructions-minus-irqs:u".
/// let reader = Counter::builder("task-clock").reader()?;
/// let (sorted, count) = reader.measure(|| {
///     let mut numbers: Vec<u32> = (0..10_000).rev().collect();
///     numbers.sort();
///     numbers
/// });
/// println!("{count} by {}", reader.path());
///
/// let start = reader.read();
/// drop(sorted);
/// assert!(reader.read().since(start).value().is_some());
/// # Ok::<(), pmcount::Error>(())
/// ```
///
/// Another thread would read its own CPU's registers, so a reader is neither `Send` nor `Sync`:
///
/// ```compile_fail,E0277
/// let reader = pmcount::Counter::builder("task-clock").reader().unwrap();
/// std::thread::spawn(move || reader.read());
/// ```
#[doc(alias("rdpmc", "HwCounter"))]
#[repr(C)] // The routine comes first, so that a read need not work out its address.
pub struct Reader {
    routine: Routine<ReaderCore, ()>,
    overhead: Count,
    correction: u64,
    /// Chosen at open, so that a reader with no engine pays nothing for the choice.
    bracket: for<'id> fn(&Self, Region<'id>) -> (Ran<'id>, RawCount),
}

/// A count before its correction. Unlike a `Count`, it is returned in two registers.
#[derive(Clone, Copy)]
struct RawCount {
    /// 0 if it is missing.
    value: u64,
    missing: Option<Missing>,
}

impl RawCount {
    #[cold]
    fn none(reason: Missing) -> Self {
        Self {
            value: 0,
            missing: Some(reason),
        }
    }

    #[inline(always)]
    fn less(self, correction: u64) -> Count {
        Count::untimed(self.value, self.missing).less(correction)
    }
}

/// A [`Reader`]'s counter at one instant. Only the difference of two means anything.
#[derive(Clone, Copy, Debug)]
pub struct Reading(SplitStamp);

impl Reader {
    pub(crate) fn open(requested: &[RequestedEvent], options: &Options) -> Result<Self> {
        let routine = Routine::new(ReaderCore::open(requested, options)?, &());
        let mut reader = Self {
            bracket: match routine.source().engine {
                Some(_) => Self::activated_bracket,
                None => Self::bracket,
            },
            routine,
            overhead: Count::none(Missing::Absent),
            correction: 0,
        };
        reader.overhead = reader
            .core()
            .calibrate(|counts| counts[0] = reader.measure(|| ()).1)?[0];
        reader.correction = reader.core().columns[0].correction(reader.overhead);
        Ok(reader)
    }

    /// Reads the counter. Readings may nest and overlap freely.
    ///
    /// [Translated](Event::INSTRUCTIONS_TRANSLATED) and [stepped](Event::INSTRUCTIONS_STEPPED) events
    /// have a value only inside `measure`.
    ///
    /// ```
    /// let reader = pmcount::Counter::builder("page-faults").reader()?;
    /// let start = reader.read();
    /// std::hint::black_box(vec![1_u8; 64 << 20]);
    /// let end = reader.read();
    /// assert!(end.since(start).value() > Some(0));
    /// assert_eq!(start.since(end).missing(), Some(pmcount::Missing::Reversed));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[inline(always)]
    pub fn read(&self) -> Reading {
        Reading(self.routine.read_split())
    }

    /// Short for `self.read().since(start)`.
    ///
    /// ```
    /// # let reader = pmcount::Counter::builder("page-faults").reader()?;
    /// let start = reader.read();
    /// std::hint::black_box(vec![1_u8; 64 << 20]);
    /// assert!(reader.since(start).value() > Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias = "since_start")]
    #[inline]
    pub fn since(&self, start: Reading) -> Count {
        self.read().since(start)
    }

    /// Runs `region`, and returns its result and its count.
    ///
    /// For user-mode instructions and branches the reader's own [`overhead`](Self::overhead) is
    /// taken off, so an empty closure gives 0. Moving the closure's captures and its result is part
    /// of the region.
    ///
    /// ```
    /// let reader = pmcount::Counter::builder("page-faults").reader()?;
    /// let (buffer, count) = reader.measure(|| vec![1_u8; 64 << 20]);
    /// assert_eq!(buffer.len(), 64 << 20);
    /// assert!(count.value() > Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[inline]
    pub fn measure<T>(&self, region: impl FnOnce() -> T) -> (T, Count) {
        let (output, raw) = sys::run_inside(region, |region| (self.bracket)(self, region));
        (output, raw.less(self.correction))
    }

    /// Runs `region`, and returns its result and its count by function.
    ///
    /// The total is what [`measure`](Self::measure) gives. Symbols are read after the region, once
    /// for each thread.
    ///
    /// ```
    /// # #[cfg(all(feature = "translate", target_arch = "x86_64"))] {
    /// #[inline(never)]
    /// fn checksum(bytes: &[u8]) -> u8 {
    ///     bytes.iter().fold(0, |sum, byte| sum.rotate_left(1) ^ byte)
    /// }
    ///
    /// let reader = pmcount::Counter::builder("instructions-translated:u").reader()?;
    /// let (_, functions) = reader.measure_functions(|| checksum(std::hint::black_box(b"text")));
    /// let functions = functions?;
    /// println!("{functions}");
    /// assert!(functions.all().iter().any(|function| function.name().ends_with("checksum")));
    /// # }
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Conflict`](crate::ErrorKind::Conflict) unless the event is a translated one, and
    /// [`NoValue`](crate::ErrorKind::NoValue) if the region has no count. The region runs either way.
    pub fn measure_functions<T>(&self, region: impl FnOnce() -> T) -> (T, Result<Functions>) {
        let event = self.event();
        let attributor = self.engine().and_then(Engine::attributor);
        let (Some(attributor), Some(quantity)) = (attributor, event.quantity()) else {
            let output = sys::run_inside(region, |region| (region.run(), ())).0;
            return (output, Err(Error::new(NoFunctions::NotTranslated(event))));
        };
        let (output, recording) = attributor.record(region);
        let functions = recording.and_then(|recording| {
            let empty = attributor.record_nothing()?;
            Ok(recording.functions(&empty, quantity))
        });
        let explain = |reason| Error::new(NoFunctions::NoValue(event, reason));
        (output, functions.map_err(explain))
    }

    fn activated_bracket<'id>(&self, region: Region<'id>) -> (Ran<'id>, RawCount) {
        let activation = self.engine().map(Engine::activate);
        let (ran, raw) = self.bracket(region);
        drop(activation);
        // The limit does not apply to the calibration, which runs before there is a correction.
        let limit = self
            .engine()
            .and_then(Engine::limit)
            .filter(|_| self.correction != 0);
        match limit.is_some() && raw.less(self.correction).value() > limit {
            true => (ran, RawCount::none(Missing::StepLimit)),
            false => (ran, raw),
        }
    }

    /// What has to be activated for the event to be counted, if anything has.
    #[inline]
    pub(crate) fn engine(&self) -> Option<Engine> {
        self.core().engine
    }

    /// Whether `measure` takes the overhead off, because it is the same every time.
    pub(crate) fn is_corrected(&self) -> bool {
        self.core().columns[0].correctable
    }

    /// One compiled copy serves every closure and the calibration, so its length is always the same.
    #[inline(never)]
    fn bracket<'id>(&self, region: Region<'id>) -> (Ran<'id>, RawCount) {
        let start = self.routine.read_first();
        let ran = region.run();
        let end = self.routine.read_first();
        let value = end.value.wrapping_sub(start.value);
        let raw = match end.epoch.follows(start.epoch) {
            Ok(()) if value.cast_signed() >= 0 => RawCount {
                value,
                missing: None,
            },
            Ok(()) => RawCount::none(Missing::Reversed),
            Err(gap) => RawCount::none(gap),
        };
        (ran, raw)
    }

    /// The event that is counted.
    pub fn event(&self) -> Event {
        self.core().events[0]
    }

    /// How the event is read.
    pub fn path(&self) -> ReadPath {
        self.core().columns[0].path
    }

    /// The fence in use, if the path is [`Rdpmc`](ReadPath::Rdpmc). It is never [`Fence::Auto`].
    pub fn fence(&self) -> Option<Fence> {
        self.core().fence
    }

    /// The least that [`measure`](Self::measure) counted for an empty closure, before correction.
    pub fn overhead(&self) -> Count {
        self.overhead
    }

    /// Why each event that was named is not counted: an [optional](crate::Builder::optional) one is
    /// absent, or [`first_of`](crate::Counter::first_of) passed it over.
    pub fn absent(&self) -> &[Error] {
        &self.core().notes.absent
    }

    /// The known ways in which this machine biases the count.
    pub fn caveats(&self) -> &[Caveat] {
        &self.core().notes.caveats
    }

    pub(crate) fn routine(&self) -> &Routine<impl Readable + use<>, ()> {
        &self.routine
    }

    pub(in crate::counter) fn core(&self) -> &ReaderCore {
        self.routine.source()
    }
}

impl Reading {
    /// The count from `start` to this reading. Nothing is taken off, so it includes one read.
    #[inline]
    pub fn since(self, start: Self) -> Count {
        match self.0.epoch.follows(start.0.epoch) {
            Ok(()) => Count::between(0, self.0.minus(start.0)),
            Err(gap) => Count::none(gap),
        }
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("event", &self.event())
            .field("path", &self.path())
            .finish_non_exhaustive()
    }
}
