//! A number, or the reason why there is none.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::time::Duration;

use crate::sys::Missing;

/// How often an event happened in a region, or why that is not known.
///
/// ```
/// use pmcount::Counter;
///
/// let mut counter = Counter::builder("page-faults").open()?;
/// let (_, count) = counter.measure(|| vec![1_u8; 1 << 20]);
/// match count.value() {
///     Some(faults) => println!("{faults} page faults"),
///     None => println!("{count}"), // says why
/// }
/// # Ok::<(), pmcount::Error>(())
/// ```
///
/// Two counts are equal if they have the same [`estimate`](Self::estimate) and the same
/// [`missing`](Self::missing).
#[doc(alias = "CountAndTime")]
#[derive(Clone, Copy, Debug, Eq)]
pub struct Count {
    /// Meaningful, like `raw`, only if `missing` is `None` or `Multiplexed`.
    figure: u64,
    raw: u64,
    times: Option<Times>,
    missing: Option<Missing>,
}

impl PartialEq for Count {
    fn eq(&self, other: &Self) -> bool {
        (self.estimate(), self.missing) == (other.estimate(), other.missing)
    }
}

/// Nanoseconds for which an event was enabled, and for which it really counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Times {
    pub enabled: u64,
    pub running: u64,
}

impl Times {
    /// The time for which the event was enabled but not counted.
    #[inline]
    pub fn missed(self) -> u64 {
        self.enabled.saturating_sub(self.running)
    }

    /// Adds `other`, whose running time may not make up for time that `self` missed.
    #[inline]
    pub fn plus(self, other: Self) -> Self {
        Self {
            enabled: self.enabled.saturating_add(other.enabled),
            running: self
                .running
                .saturating_add(other.running.min(other.enabled)),
        }
    }
}

impl Count {
    /// The count, if the event was counted for the whole region.
    ///
    /// ```
    /// let mut clock = pmcount::Counter::builder("task-clock").open()?;
    /// let (_, count) = clock.measure(|| vec![1_u8; 1 << 20]);
    /// assert!(count.value() > Some(0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[inline]
    pub fn value(&self) -> Option<u64> {
        self.missing.is_none().then_some(self.figure)
    }

    /// The value or, if the event was [multiplexed](Missing::Multiplexed), the count scaled up to
    /// the whole region.
    ///
    /// ```
    /// # let mut clock = pmcount::Counter::builder("task-clock").open()?;
    /// # let (_, count) = clock.measure(|| vec![1_u8; 1 << 20]);
    /// // A software event is never multiplexed.
    /// assert_eq!(count.estimate(), count.value());
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias = "scaled")]
    pub fn estimate(&self) -> Option<u64> {
        self.has_figure().then_some(self.figure)
    }

    /// Why there is no [`value`](Self::value).
    ///
    /// ```
    /// let reader = pmcount::Counter::builder("wall-time").reader()?;
    /// let other = pmcount::Counter::builder("wall-time").reader()?;
    /// let count = reader.since(other.read());
    /// assert_eq!((count.value(), count.missing()), (None, Some(pmcount::Missing::OtherReader)));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias("not_counted", "not_supported"))]
    #[inline]
    pub fn missing(&self) -> Option<Missing> {
        self.missing
    }

    /// What the counter showed, before a reader's own cost was taken off or an estimate scaled.
    ///
    /// ```
    /// # let mut clock = pmcount::Counter::builder("task-clock").open()?;
    /// # let (_, count) = clock.measure(|| vec![1_u8; 1 << 20]);
    /// // A `Counter` takes nothing off.
    /// assert_eq!(count.raw(), count.value());
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn raw(&self) -> Option<u64> {
        self.has_figure().then_some(self.raw)
    }

    /// The share of the region that is known to have been counted, from 0 to 1.
    ///
    /// ```
    /// # let mut clock = pmcount::Counter::builder("task-clock").open()?;
    /// # let (_, count) = clock.measure(|| vec![1_u8; 1 << 20]);
    /// assert_eq!(count.coverage(), 1.0);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn coverage(&self) -> f64 {
        let Times { enabled, running } = self.times();
        match self.missing {
            None => 1.0,
            Some(_) if running >= enabled => 0.0,
            Some(_) => running as f64 / enabled as f64,
        }
    }

    /// For how long the event was enabled while its target was on a CPU, summed over threads.
    /// Only the kernel's events in a `Counter` or `Group` have times.
    ///
    /// ```
    /// # let mut clock = pmcount::Counter::builder("task-clock").open()?;
    /// # let (_, count) = clock.measure(|| vec![1_u8; 1 << 20]);
    /// assert!(count.time_enabled() > Some(std::time::Duration::ZERO));
    /// assert_eq!(count.time_running(), count.time_enabled());
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    #[doc(alias = "PERF_FORMAT_TOTAL_TIME_ENABLED")]
    pub fn time_enabled(&self) -> Option<Duration> {
        self.times.map(|times| Duration::from_nanos(times.enabled))
    }

    /// For how much of [`time_enabled`](Self::time_enabled) the event was counted.
    #[doc(alias = "PERF_FORMAT_TOTAL_TIME_RUNNING")]
    pub fn time_running(&self) -> Option<Duration> {
        self.times.map(|times| Duration::from_nanos(times.running))
    }

    #[inline]
    pub(crate) fn times(&self) -> Times {
        self.times.unwrap_or_default()
    }

    fn has_figure(&self) -> bool {
        matches!(self.missing, None | Some(Missing::Multiplexed))
    }

    #[inline]
    pub(crate) const fn none(reason: Missing) -> Self {
        Self::untimed(0, Some(reason))
    }

    /// The count between two readings of a counter that ran throughout.
    #[inline]
    pub(crate) fn between(start: u64, end: u64) -> Self {
        let raw = end.wrapping_sub(start);
        if raw.cast_signed() < 0 {
            return Self::reversed();
        }
        Self::whole(raw)
    }

    /// Marks its branch as unlikely, which keeps the choice out of the usual case.
    #[cold]
    #[inline]
    fn reversed() -> Self {
        Self::none(Missing::Reversed)
    }

    #[inline]
    pub(crate) fn whole(raw: u64) -> Self {
        Self::untimed(raw, None)
    }

    #[inline]
    pub(crate) const fn untimed(raw: u64, missing: Option<Missing>) -> Self {
        Self {
            figure: raw,
            raw,
            times: None,
            missing,
        }
    }

    /// Attaches the kernel's times. If the event ran for less than it was enabled, the count has no
    /// value and `shortfall` is the reason.
    #[inline]
    pub(crate) fn timed(self, times: Times, shortfall: Missing) -> Self {
        let count = Self {
            times: Some(times),
            ..self
        };
        if self.missing.is_some() || times.running >= times.enabled {
            return count;
        }
        count.cut_short(shortfall)
    }

    #[cold]
    fn cut_short(self, shortfall: Missing) -> Self {
        let (mut count, times) = (self, self.times());
        count.missing = Some(shortfall);
        if shortfall == Missing::Multiplexed {
            let scaled = u128::from(self.raw) * u128::from(times.enabled);
            match scaled.checked_div(times.running.into()) {
                Some(estimate) => count.figure = u64::try_from(estimate).unwrap_or(u64::MAX),
                None => count.missing = Some(Missing::NeverRan),
            }
        }
        count
    }

    #[inline]
    pub(crate) fn less(self, correction: u64) -> Self {
        Self {
            figure: self.figure.saturating_sub(correction),
            ..self
        }
    }
}

/// The count of two regions together. It has a [`value`](Count::value) only if both have one.
///
/// If each has at least an [`estimate`](Count::estimate), the estimates are added. Otherwise the sum
/// has the reason of the first that has no estimate. Times are added if both counts have them.
///
/// ```
/// let mut counter = pmcount::Counter::builder("page-faults").open()?;
/// let (_, first) = counter.measure(|| vec![1_u8; 1 << 20]);
/// let (_, second) = counter.measure(|| vec![1_u8; 2 << 20]);
/// assert_eq!((first + second).value(), Some(first.value().unwrap() + second.value().unwrap()));
/// assert_eq!([first, second].iter().sum::<pmcount::Count>(), first + second);
/// # Ok::<(), pmcount::Error>(())
/// ```
impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let figure = self.figure.checked_add(other.figure);
        let lacking = [self, other].into_iter().find(|count| !count.has_figure());
        let missing = match (lacking, figure) {
            (Some(count), _) => count.missing,
            (None, Some(_)) => self.missing.or(other.missing),
            (None, None) => Some(Missing::Overflow),
        };
        let times = (self.times.zip(other.times))
            .map(|(one, other)| Times::default().plus(one).plus(other));
        if let (Some(reason), Some(_), None) = (missing, lacking, times) {
            return Self::none(reason);
        }
        Self {
            figure: figure.unwrap_or(0),
            raw: self.raw.saturating_add(other.raw),
            times,
            missing,
        }
    }
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// The sum of no counts is 0.
impl Sum for Count {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.reduce(Add::add).unwrap_or(Self::between(0, 0))
    }
}

impl<'a> Sum<&'a Self> for Count {
    fn sum<I: Iterator<Item = &'a Self>>(counts: I) -> Self {
        counts.copied().sum()
    }
}

/// The value; `~estimate (multiplexed, …)`; or `no value: reason`.
impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.missing {
            None => self.figure.fmt(f),
            Some(Missing::Multiplexed) => {
                let percent = (self.coverage() * 1000.0).floor() / 10.0;
                f.pad(&format!(
                    "~{} (multiplexed, estimated from {percent}%)",
                    self.figure
                ))
            }
            Some(reason) => f.pad(&format!("no value: {reason}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timed(raw: u64, enabled: u64, running: u64) -> Count {
        Count::between(0, raw).timed(Times { enabled, running }, Missing::Multiplexed)
    }

    #[test]
    fn an_estimate_is_never_a_value() {
        let count = timed(100, 4_000, 1_000);
        assert_eq!(
            (count.value(), count.estimate(), count.raw()),
            (None, Some(400), Some(100))
        );
        assert_eq!(count.coverage(), 0.25);
        assert_eq!(count.to_string(), "~400 (multiplexed, estimated from 25%)");
        assert_eq!(
            timed(1, 100_000, 99_999).to_string(),
            "~1 (multiplexed, estimated from 99.9%)"
        );
    }

    #[test]
    fn an_event_that_never_ran_is_not_zero() {
        let count = timed(0, 1_000, 0);
        assert_eq!(
            (count.estimate(), count.missing()),
            (None, Some(Missing::NeverRan))
        );
    }

    #[test]
    fn a_sum_is_no_better_than_its_worst_term() {
        let (whole, partial) = (timed(7, 1_000, 1_000), timed(100, 4_000, 1_000));
        let lost = Count::none(Missing::Lost);
        assert_eq!((whole + whole).value(), Some(14));
        for sum in [whole + partial, partial + whole] {
            assert_eq!(
                (sum.value(), sum.estimate(), sum.raw()),
                (None, Some(407), Some(107))
            );
            assert_eq!(
                (sum.missing(), sum.coverage()),
                (Some(Missing::Multiplexed), 0.4)
            );
        }
        for sum in [
            whole + lost,
            partial + lost,
            lost + partial,
            lost + timed(0, 9, 0),
        ] {
            assert_eq!(
                (sum.estimate(), sum.raw(), sum.missing()),
                (None, None, Some(Missing::Lost))
            );
        }
        assert_eq!((partial + lost).coverage(), 0.0);
        let huge = Count::between(0, u64::MAX / 2);
        assert_eq!((huge + huge).value(), Some(u64::MAX - 1));
        assert_eq!((huge + huge + whole).missing(), Some(Missing::Overflow));
    }

    #[test]
    fn a_sum_has_times_only_if_every_term_has() {
        let times = |count: Count| count.time_running().zip(count.time_enabled());
        let nanos =
            |running, enabled| Some((Duration::from_nanos(running), Duration::from_nanos(enabled)));
        let mut sum: Count = [timed(1, 10, 99), timed(1, 40, 20)].iter().sum();
        assert_eq!(times(sum), nanos(30, 50));
        sum += Count::between(0, 5);
        assert_eq!((times(sum), sum.estimate()), (None, Some(8)));
        assert_eq!(std::iter::empty::<Count>().sum::<Count>().value(), Some(0));
    }

    #[test]
    fn odd_times_and_huge_counts_do_no_harm() {
        assert_eq!(timed(5, 10, 11).value(), Some(5));
        assert_eq!(timed(1 << 62, u64::MAX, 1).estimate(), Some(u64::MAX));
    }

    #[test]
    fn a_difference_wraps_forwards_but_never_below_zero() {
        assert_eq!(Count::between(u64::MAX, 4).value(), Some(5));
        assert_eq!(Count::between(5, 4).missing(), Some(Missing::Reversed));
        let corrected = Count::between(0, 20).less(30);
        assert_eq!((corrected.value(), corrected.raw()), (Some(0), Some(20)));
    }
}
