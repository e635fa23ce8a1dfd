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
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    #[inline]
    pub fn enable(&mut self) -> Result<()> {
        self.groups.enable()
    }

    /// Pauses counting.
    ///
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    #[inline]
    pub fn disable(&mut self) -> Result<()> {
        self.groups.disable()
    }

    /// Sets the count and the times back to 0, and leaves the enabled state as it is.
    ///
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    pub fn reset(&mut self) -> Result<()> {
        self.groups.reset()
    }

    /// Reads the count since opening or the last reset. Any thread may call this.
    ///
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    pub fn read(&self) -> Result<Count> {
        self.groups.read(|count_of| count_of(0))
    }

    /// Runs `region` with counting on, and returns its result and the count for it alone.
    ///
    /// Nothing is reset and nothing is taken off: the system calls at both ends are included. The
    /// enabled state is restored afterwards, after a panic too.
    #[inline]
    pub fn measure<T>(&mut self, region: impl FnOnce() -> T) -> (T, Count) {
        self.groups.measure(region, |count_of| count_of(0))
    }

    /// Whether counting is on.
    pub fn is_enabled(&self) -> bool {
        self.groups.is_enabled()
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
