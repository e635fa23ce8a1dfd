//! The counts of several events over one region.

use std::iter::{Copied, Zip};
use std::ops::Index;
use std::time::Duration;
use std::{fmt, slice, vec};

use super::value::Count;
use crate::event::{self, Event, IntoEvents};
use crate::sys::{InlineVec, MAX_VALUES};

/// A [`Count`] for each event, in the order asked for.
///
/// ```
/// use pmcount::{Counter, Event};
///
/// let mut group = Counter::builder("page-faults,task-clock").group()?;
/// let (_, counts) = group.measure(|| vec![1_u8; 1 << 20]);
/// assert_eq!(counts.get(Event::PAGE_FAULTS), Some(counts[0]));
/// for (event, count) in &counts {
///     println!("{event}: {count}");
/// }
/// # Ok::<(), pmcount::Error>(())
/// ```
#[derive(Clone)]
pub struct Counts {
    events: &'static [Event],
    /// Empty if the counts do not fit. A reader's always do, as it must not allocate.
    inline: InlineVec<Count, MAX_VALUES>,
    spilled: Option<Box<[Count]>>,
}

impl Counts {
    /// Allocates only for more than [`MAX_VALUES`] events.
    #[inline(always)]
    pub(crate) fn new(events: &'static [Event], mut count_of: impl FnMut(usize) -> Count) -> Self {
        let (len, spilled) = match events.len() {
            len @ ..=MAX_VALUES => (len, None),
            len => (0, Some((0..len).map(&mut count_of).collect())),
        };
        Self {
            events,
            inline: InlineVec::from_fn(len, count_of),
            spilled,
        }
    }

    /// The counts of `N` events that all have a value.
    #[inline(always)]
    pub(crate) fn whole<const N: usize>(events: &'static [Event], values: [u64; N]) -> Self {
        Self {
            events,
            inline: InlineVec::from_fn(N, |at| Count::whole(values[at])),
            spilled: None,
        }
    }

    /// The count of an [`Event`], or of an event's name. `None` if it was not asked for.
    ///
    /// ```
    /// let counts = pmcount::Counter::builder("page-faults,task-clock").group()?.read()?;
    /// assert_eq!(counts.get("task-clock"), Some(counts[1]));
    /// assert_eq!(counts.get("cycles"), None);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn get(&self, event: impl IntoEvents) -> Option<Count> {
        let [wanted] = event::collect(event).ok()?[..] else {
            return None;
        };
        self.iter()
            .find_map(|(event, count)| (event == wanted).then_some(count))
    }

    /// Each event with its count.
    ///
    /// ```
    /// let counts = pmcount::Counter::builder("page-faults,task-clock").group()?.read()?;
    /// let names: Vec<_> = counts.iter().map(|(event, _)| event.to_string()).collect();
    /// assert_eq!(names, ["page-faults:u", "task-clock"]);
    /// assert!(counts.iter().eq(counts.clone()));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn iter(
        &self,
    ) -> impl ExactSizeIterator<Item = (Event, Count)> + DoubleEndedIterator + Clone {
        self.into_iter()
    }

    /// The number of events, which is never 0.
    #[expect(clippy::len_without_is_empty, reason = "never empty")]
    pub fn len(&self) -> usize {
        self.parts().0.len()
    }

    /// The longest of the events' [`Count::time_enabled`].
    pub fn time_enabled(&self) -> Option<Duration> {
        self.parts().1.iter().filter_map(Count::time_enabled).max()
    }

    /// The shortest of the events' [`Count::time_running`].
    pub fn time_running(&self) -> Option<Duration> {
        self.parts().1.iter().filter_map(Count::time_running).min()
    }

    pub(crate) fn counts_mut(&mut self) -> &mut [Count] {
        (self.spilled.as_deref_mut()).unwrap_or(self.inline.as_mut_slice())
    }

    #[inline]
    fn parts(&self) -> (&[Event], &[Count]) {
        let counts = self.spilled.as_deref().unwrap_or(self.inline.as_slice());
        (self.events, counts)
    }
}

/// Like a slice, this panics if the index is out of bounds.
impl Index<usize> for Counts {
    type Output = Count;

    #[inline]
    #[track_caller]
    fn index(&self, at: usize) -> &Count {
        #[cold]
        #[track_caller]
        fn seldom(counts: &Counts, at: usize) -> &Count {
            &counts.parts().1[at]
        }
        match self.inline.as_slice().get(at) {
            Some(count) => count,
            None => seldom(self, at),
        }
    }
}

impl<'a> IntoIterator for &'a Counts {
    type Item = (Event, Count);
    type IntoIter = CountsIter<'a>;

    fn into_iter(self) -> Self::IntoIter {
        let (events, counts) = self.parts();
        CountsIter(events.iter().copied().zip(counts.iter().copied()))
    }
}

/// Each event of some [`Counts`], with its count.
#[derive(Clone, Debug)]
pub struct CountsIter<'a>(Zip<Copied<slice::Iter<'a, Event>>, Copied<slice::Iter<'a, Count>>>);

impl Iterator for CountsIter<'_> {
    type Item = (Event, Count);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl DoubleEndedIterator for CountsIter<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back()
    }
}

impl ExactSizeIterator for CountsIter<'_> {}

/// This allocates, which iterating over a reference does not.
impl IntoIterator for Counts {
    type Item = (Event, Count);
    type IntoIter = vec::IntoIter<(Event, Count)>;

    fn into_iter(self) -> Self::IntoIter {
        Vec::from_iter(&self).into_iter()
    }
}

impl PartialEq for Counts {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl Eq for Counts {}

impl fmt::Debug for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// One aligned line for each event.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<String> = self.iter().map(|(event, _)| event.to_string()).collect();
        let name_width = names.iter().map(String::len).max().unwrap_or(0);
        let values = self.iter().filter_map(|(_, count)| count.value());
        let value_width = values.max().map_or(0, |largest| largest.to_string().len());
        for (at, name) in names.iter().enumerate() {
            let separator = if at == 0 { "" } else { "\n" };
            write!(
                f,
                "{separator}{name:name_width$}  {:>value_width$}",
                self[at]
            )?;
        }
        Ok(())
    }
}
