//! Several events, switched and read together through the kernel.

use std::sync::Arc;

use super::group_set::GroupSet;
use crate::counter::count::{Caveat, Counts};
use crate::error::{Error, Result};
use crate::event::Event;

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
#[derive(Debug)]
pub struct Group {
    groups: GroupSet,
    events: Arc<[Event]>,
}

impl Group {
    pub(crate) fn new(groups: GroupSet) -> Self {
        Self {
            events: groups.events.as_slice().into(),
            groups,
        }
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

    /// Sets the counts and the times back to 0, and leaves the enabled state as it is.
    ///
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    pub fn reset(&mut self) -> Result<()> {
        self.groups.reset()
    }

    /// Reads the counts since opening or the last reset. Any thread may call this.
    ///
    /// # Errors
    /// In a forked child, or if the kernel refuses.
    pub fn read(&self) -> Result<Counts> {
        self.groups
            .read(|count_of| Counts::on_heap(&self.events, count_of))
    }

    /// Runs `region` with counting on, and returns its result and the counts for it alone.
    ///
    /// Nothing is reset and nothing is taken off: the system calls at both ends are included. The
    /// enabled state is restored afterwards, after a panic too.
    #[inline]
    pub fn measure<T>(&mut self, region: impl FnOnce() -> T) -> (T, Counts) {
        self.groups
            .measure(region, |count_of| Counts::on_heap(&self.events, count_of))
    }

    /// Whether counting is on.
    pub fn is_enabled(&self) -> bool {
        self.groups.is_enabled()
    }

    /// The events, in the order asked for.
    pub fn events(&self) -> &[Event] {
        &self.events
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
