//! One event, read through the kernel.

use super::group_set::GroupSet;
use crate::counter::count::{Caveat, Count};
use crate::error::{Error, Result};
use crate::event::Event;

/// One event, switched and read through the kernel. It opens disabled.
///
/// ```
/// use pmcount::Counter;
///
/// let mut faults = Counter::builder("page-faults").open()?;
/// faults.enable()?;
/// let buffer = std::hint::black_box(vec![1_u8; 64 << 20]);
/// faults.disable()?;
/// assert!(faults.read()?.value() > Some(0));
/// # Ok::<(), pmcount::Error>(())
/// ```
#[derive(Debug)]
pub struct Counter {
    groups: GroupSet,
}

impl Counter {
    pub(crate) fn new(groups: GroupSet) -> Self {
        Self { groups }
    }

    /// Starts or resumes counting. Counts add up over pauses.
    ///
    /// ```
    /// let mut faults = pmcount::Counter::builder("page-faults").open()?;
    /// faults.enable()?;
    /// std::hint::black_box(vec![1_u8; 64 << 20]);
    /// assert!(faults.read()?.value() > Some(0));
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
    /// # let mut faults = pmcount::Counter::builder("page-faults").open()?;
    /// faults.enable()?;
    /// faults.disable()?;
    /// let paused = faults.read()?;
    /// std::hint::black_box(vec![1_u8; 64 << 20]);
    /// assert_eq!(faults.read()?, paused);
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

    /// Sets the count and the times back to 0, and leaves the enabled state as it is.
    ///
    /// ```
    /// # let mut faults = pmcount::Counter::builder("page-faults").open()?;
    /// faults.measure(|| vec![1_u8; 64 << 20]);
    /// faults.reset()?;
    /// assert_eq!(faults.read()?.value(), Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    #[doc(alias = "PERF_EVENT_IOC_RESET")]
    pub fn reset(&mut self) -> Result<()> {
        self.groups.reset()
    }

    /// Reads the count since opening or the last reset. Any thread may call this.
    ///
    /// ```
    /// # let mut faults = pmcount::Counter::builder("page-faults").open()?;
    /// let (_, first) = faults.measure(|| vec![1_u8; 64 << 20]);
    /// let (_, second) = faults.measure(|| vec![1_u8; 64 << 20]);
    /// assert_eq!(faults.read()?, first + second);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    #[doc(alias = "read_count_and_time")]
    pub fn read(&self) -> Result<Count> {
        self.groups.read(|count_of| count_of(0))
    }

    /// Runs `region` with counting on, and returns its result and the count for it alone.
    ///
    /// Nothing is reset and nothing is taken off: the system calls at both ends are included. The
    /// enabled state is restored afterwards, after a panic too.
    ///
    /// ```
    /// let mut faults = pmcount::Counter::builder("page-faults").open()?;
    /// let (buffer, count) = faults.measure(|| vec![1_u8; 64 << 20]);
    /// assert_eq!(buffer.len(), 64 << 20);
    /// assert!(count.value() > Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[inline]
    pub fn measure<T>(&mut self, region: impl FnOnce() -> T) -> (T, Count) {
        let (output, outcome) = self.groups.measure(region);
        (output, self.groups.region_counts(outcome)(0))
    }

    /// The count since the last lap.
    pub(crate) fn lap(&mut self) -> Result<Count> {
        self.groups.lap(|count_of| count_of(0))
    }

    /// Whether counting is on.
    pub fn is_enabled(&self) -> bool {
        self.groups.enabled
    }

    /// The event that is counted.
    pub fn event(&self) -> Event {
        self.groups.events[0]
    }

    /// Why each event that was named is not counted: an [optional](crate::Builder::optional) one is
    /// absent, or [`first_of`](crate::Counter::first_of) passed it over.
    pub fn absent(&self) -> &[Error] {
        &self.groups.notes.absent
    }

    /// The known ways in which this machine biases the count.
    pub fn caveats(&self) -> &[Caveat] {
        &self.groups.notes.caveats
    }
}
