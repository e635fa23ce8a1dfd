//! Several events, read together from user space.

use std::{array, fmt};

use super::column::Column;
use super::reader_core::ReaderCore;
use crate::counter::count::{Caveat, Count, Counts, Missing, ReadPath};
use crate::counter::instrumented::Engine;
use crate::counter::request::{Options, RequestedEvent};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::sys::{self, Fence, Interner, MAX_VALUES, Ran, Region, Routine, Snapshot};

/// Several events of this thread, read with `rdpmc` where the machine allows it.
///
/// It is a [`Reader`](crate::Reader) for up to [`MAX_EVENTS`](Self::MAX_EVENTS) events. The hardware
/// ones are never multiplexed, so they must fit in the registers together. Software events and the
/// clock are read outside the hardware bracket. Translated events go only with each other.
///
/// ```
/// use pmcount::Counter;
///
/// let readers = Counter::builder("page-faults,wall-time").optional("instructions").group_reader()?;
/// let (_, counts) = readers.measure(|| "pmcount".repeat(100_000));
/// println!("{counts}");
///
/// let start = readers.read();
/// assert_eq!(readers.read().since(start).len(), 3);
/// # Ok::<(), pmcount::Error>(())
/// ```
#[doc(alias = "rdpmc_pair")]
pub struct GroupReader {
    routine: Routine<ReaderCore, ValueLayout>,
    layout: &'static ValueLayout,
    overhead: Counts,
    corrections: [u64; MAX_VALUES],
    /// Chosen at open, so that a reader with no engine pays nothing for the choice.
    bracket: for<'id> fn(&Self, Region<'id>) -> (Ran<'id>, Counts),
}

/// A [`GroupReader`]'s counters at one instant. Only the difference of two means anything.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct GroupReading(Snapshot<ValueLayout>);

/// What a reading's values are. One copy of each distinct layout is kept for the life of the
/// process, so that readings and counts can point at it with no lifetime and no reference count.
#[derive(PartialEq, Eq, Hash)]
#[allow(
    unknown_lints,
    unpredictable_function_pointer_comparisons,
    reason = "at worst a layout is kept twice"
)]
struct ValueLayout {
    events: Vec<Event>,
    columns: Vec<Column>,
    /// The quickest way to subtract two readings.
    difference: Difference,
    /// Each column's position again, where it takes no check of a length to find it.
    positions: [usize; MAX_VALUES],
}

impl ValueLayout {
    fn new(events: &[Event], columns: &[Column]) -> Self {
        let fits = |it: &Column| it.position < events.len() && it.path != ReadPath::Absent;
        let unrolled = UNROLLED_DIFFERENCES
            .get(events.len() - 1)
            .filter(|_| columns.iter().all(fits));
        Self {
            events: events.to_vec(),
            columns: columns.to_vec(),
            difference: unrolled.copied().unwrap_or(difference),
            positions: array::from_fn(|at| columns.get(at).map_or(0, |it| it.position)),
        }
    }
}

static LAYOUTS: Interner<ValueLayout> = Interner::new();

impl GroupReader {
    /// The most events that one reader takes.
    pub const MAX_EVENTS: usize = MAX_VALUES;

    pub(crate) fn open(requested: &[RequestedEvent], options: &Options) -> Result<Self> {
        let core = ReaderCore::open(requested, options)?;
        let layout = LAYOUTS.intern(ValueLayout::new(&core.events, &core.columns));
        let overhead = Counts::new(&layout.events, |_| Count::none(Missing::Absent));
        let mut reader = Self {
            bracket: match core.engine {
                Some(_) => Self::activated_bracket,
                None => Self::bracket,
            },
            routine: Routine::new(core, layout),
            layout,
            overhead,
            corrections: [0; MAX_VALUES],
        };
        let least = reader
            .core()
            .calibrate(|counts| counts.copy_from_slice(reader.measure(|| ()).1.counts_mut()))?;
        reader.overhead.counts_mut().copy_from_slice(&least);
        for (at, column) in layout.columns.iter().enumerate() {
            reader.corrections[at] = column.correction(least[at]);
        }
        Ok(reader)
    }

    /// Reads the counters. Readings may nest and overlap freely.
    ///
    /// ```
    /// let readers = pmcount::Counter::builder("page-faults,wall-time").group_reader()?;
    /// let start = readers.read();
    /// std::hint::black_box(vec![1_u8; 64 << 20]);
    /// let end = readers.read();
    /// assert!(end.since(start)[0].value() > Some(0));
    /// assert_eq!(start.since(end)[0].missing(), Some(pmcount::Missing::Reversed));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[inline(always)]
    pub fn read(&self) -> GroupReading {
        GroupReading(self.routine.read_all())
    }

    /// Short for `self.read().since(start)`.
    ///
    /// ```
    /// # let readers = pmcount::Counter::builder("page-faults,wall-time").group_reader()?;
    /// let start = readers.read();
    /// std::hint::black_box(vec![1_u8; 64 << 20]);
    /// assert!(readers.since(start)[0].value() > Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias = "since_start")]
    #[inline]
    pub fn since(&self, start: GroupReading) -> Counts {
        self.read().since(start)
    }

    /// Runs `region`, and returns its result and its counts.
    ///
    /// As with [`Reader::measure`](crate::Reader::measure), the reader's own
    /// [`overhead`](Self::overhead) is taken off user-mode instructions and branches.
    ///
    /// ```
    /// let readers = pmcount::Counter::builder("page-faults,wall-time").group_reader()?;
    /// let (buffer, counts) = readers.measure(|| vec![1_u8; 64 << 20]);
    /// assert_eq!(buffer.len(), 64 << 20);
    /// assert!(counts[0].value() > Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[inline]
    pub fn measure<T>(&self, region: impl FnOnce() -> T) -> (T, Counts) {
        sys::run_inside(region, |region| (self.bracket)(self, region))
    }

    fn activated_bracket<'id>(&self, region: Region<'id>) -> (Ran<'id>, Counts) {
        let _activation = self.core().engine.map(Engine::activate);
        self.bracket(region)
    }

    /// One compiled copy serves every closure and the calibration, so its length is always the same.
    #[inline(never)]
    fn bracket<'id>(&self, region: Region<'id>) -> (Ran<'id>, Counts) {
        let start = self.read();
        let ran = region.run();
        let mut counts = self.read().since(start);
        for (count, correction) in counts.counts_mut().iter_mut().zip(&self.corrections) {
            *count = count.less(*correction);
        }
        (ran, counts)
    }

    /// The events, in the order asked for.
    pub fn events(&self) -> &[Event] {
        &self.layout.events
    }

    /// How the hardware events are read or, if there are none, the slowest path of the others.
    pub fn path(&self) -> ReadPath {
        let rank = |it: &&Column| {
            let is_syscall = matches!(it.path, ReadPath::Syscall(_));
            (it.on_pmu, is_syscall, it.path != ReadPath::Absent)
        };
        let column = self.layout.columns.iter().max_by_key(rank);
        column.map_or(ReadPath::Absent, |column| column.path)
    }

    /// How each event is read, in the order asked for.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = ReadPath> {
        self.layout.columns.iter().map(|column| column.path)
    }

    /// The fence in use, if the path is [`Rdpmc`](ReadPath::Rdpmc). It is never [`Fence::Auto`].
    pub fn fence(&self) -> Option<Fence> {
        self.core().fence
    }

    /// The least that [`measure`](Self::measure) counted for an empty closure, before correction.
    pub fn overhead(&self) -> &Counts {
        &self.overhead
    }

    /// Why each event that was named is not counted: an [optional](crate::Builder::optional) one is
    /// absent, or [`first_of`](crate::Counter::first_of) passed it over.
    pub fn absent(&self) -> &[Error] {
        &self.core().notes.absent
    }

    /// The known ways in which this machine biases the counts.
    pub fn caveats(&self) -> &[Caveat] {
        &self.core().notes.caveats
    }

    pub(in crate::counter) fn core(&self) -> &ReaderCore {
        self.routine.source()
    }
}

impl GroupReading {
    /// The epoch's status and each event's value, for a profile. A failed reading has zeros.
    #[inline]
    pub(crate) fn raw(&self) -> (u32, impl Iterator<Item = u64>) {
        let value_of = |column: &Column| self.0.values().get(column.position).copied().unwrap_or(0);
        (
            self.0.epoch.status(),
            self.0.tag.columns.iter().map(value_of),
        )
    }

    /// The counts from `start` to this reading. Nothing is taken off, so they include one read.
    #[inline(never)] // Inlined, it would make the caller copy both readings.
    pub fn since(self, start: Self) -> Counts {
        (self.0.tag.difference)(&self.0, &start.0)
    }
}

type Difference = fn(end: &Snapshot<ValueLayout>, start: &Snapshot<ValueLayout>) -> Counts;

/// For each number of events from 1 on.
const UNROLLED_DIFFERENCES: [Difference; 8] = [
    unrolled_difference::<1>,
    unrolled_difference::<2>,
    unrolled_difference::<3>,
    unrolled_difference::<4>,
    unrolled_difference::<5>,
    unrolled_difference::<6>,
    unrolled_difference::<7>,
    unrolled_difference::<8>,
];

/// Gives what [`difference`] does. If every count has a value, it writes them straight to the result.
fn unrolled_difference<const N: usize>(
    end: &Snapshot<ValueLayout>,
    start: &Snapshot<ValueLayout>,
) -> Counts {
    if end.epoch == start.epoch
        && end.epoch.is_counting()
        && let Some(starts) = start.values().first_chunk::<N>()
        && let Some(ends) = end.values().first_chunk::<N>()
    {
        let moved: [u64; N] = array::from_fn(|at| {
            // The remainder changes nothing, but spares a check of the bounds.
            let position = end.tag.positions[at] % N;
            ends[position].wrapping_sub(starts[position])
        });
        if moved.iter().fold(0, |any, it| any | it).cast_signed() >= 0 {
            return Counts::whole(&end.tag.events, moved);
        }
    }
    difference(end, start)
}

#[cold]
#[inline(never)]
fn difference(end: &Snapshot<ValueLayout>, start: &Snapshot<ValueLayout>) -> Counts {
    let (events, columns) = (&end.tag.events, &end.tag.columns);
    let continuity = end.epoch.follows(start.epoch);
    let count_of = |column: &Column| {
        let values = start
            .values()
            .get(column.position)
            .zip(end.values().get(column.position));
        match (continuity, values) {
            _ if column.path == ReadPath::Absent => Count::none(Missing::Absent),
            (Err(gap), _) if column.on_pmu || !gap.concerns_only_the_pmu() => Count::none(gap),
            (_, Some((start, end))) => Count::between(*start, *end),
            (_, None) => Count::none(Missing::ReadFailed),
        }
    };
    let mut counts = Counts::new(events, |at| count_of(&columns[at]));
    // If any count went backwards, the readings were swapped, and a 0 beside it is wrong too.
    if counts
        .iter()
        .any(|(_, count)| count.missing() == Some(Missing::Reversed))
    {
        let with_value = counts
            .counts_mut()
            .iter_mut()
            .filter(|count| count.value().is_some());
        with_value.for_each(|count| *count = Count::none(Missing::Reversed));
    }
    counts
}

impl fmt::Debug for GroupReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupReader")
            .field("events", &self.events())
            .field("path", &self.path())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for GroupReading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GroupReading")
            .field("values", &self.0.values())
            .finish_non_exhaustive()
    }
}
