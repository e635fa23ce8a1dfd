//! Several events, switched and read together through the kernel.

use super::group_set::GroupSet;
use crate::counter::count::{Caveat, Counts, Missing};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::sys::Interner;

/// Several events that start, stop and are read at the same instant. It opens disabled.
///
/// ```
/// use pmcount::Counter;
///
/// let mut group = Counter::builder("task-clock").optional("instructions,cycles").group()?;
/// let (sum, counts) = group.measure(|| (0..100_000_u64).map(std::hint::black_box).sum::<u64>());
/// println!("{counts}");
/// assert!(counts[0].value() > Some(0));
/// # Ok::<(), pmcount::Error>(())
/// ```
#[doc(alias = "PERF_FORMAT_GROUP")]
#[derive(Debug)]
pub struct Group {
    groups: GroupSet,
    events: &'static [Event],
}

/// One copy of each distinct list is kept for the life of the process, so that counts can point at it.
static EVENT_LISTS: Interner<Vec<Event>> = Interner::new();

impl Group {
    pub(crate) fn new(groups: GroupSet) -> Self {
        Self {
            events: EVENT_LISTS.intern(groups.events.clone()),
            groups,
        }
    }

    /// Starts or resumes counting. Counts add up over pauses.
    ///
    /// ```
    /// let mut group = pmcount::Counter::builder("page-faults,task-clock").group()?;
    /// group.enable()?;
    /// std::hint::black_box(vec![1_u8; 64 << 20]);
    /// assert!(group.read()?[0].value() > Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    #[doc(alias("start", "PERF_EVENT_IOC_ENABLE"))]
    #[inline]
    pub fn enable(&mut self) -> Result<()> {
        self.groups.enable()
    }

    /// Pauses counting.
    ///
    /// ```
    /// # let mut group = pmcount::Counter::builder("page-faults,task-clock").group()?;
    /// group.enable()?;
    /// group.disable()?;
    /// let paused = group.read()?;
    /// std::hint::black_box(vec![1_u8; 64 << 20]);
    /// assert_eq!(group.read()?, paused);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    #[doc(alias("stop", "PERF_EVENT_IOC_DISABLE"))]
    #[inline]
    pub fn disable(&mut self) -> Result<()> {
        self.groups.disable()
    }

    /// Sets the counts and the times back to 0, and leaves the enabled state as it is.
    ///
    /// ```
    /// # let mut group = pmcount::Counter::builder("page-faults,task-clock").group()?;
    /// group.measure(|| vec![1_u8; 64 << 20]);
    /// group.reset()?;
    /// assert_eq!(group.read()?[0].value(), Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    #[doc(alias = "PERF_EVENT_IOC_RESET")]
    pub fn reset(&mut self) -> Result<()> {
        self.groups.reset()
    }

    /// Reads the counts since opening or the last reset. Any thread may call this.
    ///
    /// ```
    /// # let mut group = pmcount::Counter::builder("page-faults,task-clock").group()?;
    /// let (_, first) = group.measure(|| vec![1_u8; 64 << 20]);
    /// let (_, second) = group.measure(|| vec![1_u8; 64 << 20]);
    /// assert_eq!(group.read()?[0], first[0] + second[0]);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    pub fn read(&self) -> Result<Counts> {
        self.groups
            .read(|count_of| Counts::new(self.events, count_of))
    }

    /// Runs `region` with counting on, and returns its result and the counts for it alone.
    ///
    /// Nothing is reset and nothing is taken off: the system calls at both ends are included. The
    /// enabled state is restored afterwards, after a panic too.
    ///
    /// ```
    /// let mut group = pmcount::Counter::builder("page-faults,task-clock").group()?;
    /// let (buffer, counts) = group.measure(|| vec![1_u8; 64 << 20]);
    /// assert_eq!(buffer.len(), 64 << 20);
    /// assert!(counts[0].value() > Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[inline]
    pub fn measure<T>(&mut self, region: impl FnOnce() -> T) -> (T, Counts) {
        let (output, outcome) = self.groups.measure(region);
        (output, self.region_counts(outcome))
    }

    fn region_counts(&self, outcome: Result<(), Missing>) -> Counts {
        let count_of = self.groups.region_counts(outcome);
        // With a length that the compiler knows, it does not copy the places that are unused.
        match self.events {
            events @ [_] => Counts::new(events, &count_of),
            events @ [_, _] => Counts::new(events, &count_of),
            events @ [_, _, _] => Counts::new(events, &count_of),
            events @ [_, _, _, _] => Counts::new(events, &count_of),
            events => Counts::new(events, &count_of),
        }
    }

    /// The counts since the last lap.
    pub(crate) fn lap(&mut self) -> Result<Counts> {
        (self.groups).lap(|count_of| Counts::new(self.events, count_of))
    }

    /// Whether counting is on.
    pub fn is_enabled(&self) -> bool {
        self.groups.enabled
    }

    /// The events, in the order asked for.
    pub fn events(&self) -> &[Event] {
        self.events
    }

    /// Why each event that was named is not counted: an [optional](crate::Builder::optional) one is
    /// absent, or [`first_of`](crate::Counter::first_of) passed it over.
    pub fn absent(&self) -> &[Error] {
        &self.groups.notes.absent
    }

    /// The known ways in which this machine biases the counts.
    pub fn caveats(&self) -> &[Caveat] {
        &self.groups.notes.caveats
    }
}
