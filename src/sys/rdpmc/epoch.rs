//! The word that says whether two readings may be subtracted.

use std::sync::atomic::{AtomicU64, Ordering};

/// Why no count spans two readings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Gap {
    /// Zero, because that is what a forked child finds in a wiped page.
    Forked = 0,
    // The profile format depends on these three numbers.
    Lost = 1,
    Unsettled = 2,
    OtherCoreType = 3,
    ReadFailed,
    Absent,
    OtherReader,
    Reversed,
    NotStepping,
    StepLimit,
    TrapTaken,
    SwitchedOff,
    NotTranslating,
    // Four bits have no room for these. They share one code, and borrow bits of the sequence number.
    Untranslatable = STOPPED,
    UnreadableCode = STOPPED | 1 << SEQUENCE_SHIFT,
    RestartableSequence = STOPPED | 2 << SEQUENCE_SHIFT,
    Escaped = STOPPED | 3 << SEQUENCE_SHIFT,
    NoMemory = STOPPED | 4 << SEQUENCE_SHIFT,
    BadNesting = STOPPED | 5 << SEQUENCE_SHIFT,
}

/// The code shared by the gaps that only an engine has. Its failed readings have no sequence number.
const STOPPED: u8 = 13;

impl Gap {
    const ALL: [Self; 19] = [
        Self::Forked,
        Self::Lost,
        Self::Unsettled,
        Self::OtherCoreType,
        Self::ReadFailed,
        Self::Absent,
        Self::OtherReader,
        Self::Reversed,
        Self::NotStepping,
        Self::StepLimit,
        Self::TrapTaken,
        Self::SwitchedOff,
        Self::NotTranslating,
        Self::Untranslatable,
        Self::UnreadableCode,
        Self::RestartableSequence,
        Self::Escaped,
        Self::NoMemory,
        Self::BadNesting,
    ];

    /// Whether software events and clocks kept counting through it.
    pub fn concerns_only_the_pmu(self) -> bool {
        matches!(self, Self::Lost | Self::Unsettled | Self::OtherCoreType)
    }
}

/// Names a period in which one reader counted without a break. Two readings may be subtracted only if
/// they have the same epoch.
///
/// From the top, it has 36 bits of reader, a 23-bit sequence number, a "counting" bit and 4 bits of
/// [`Gap`]. The gap says why the reading has no value or, if it has one, what ended the epoch before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Epoch(u64);

const GAP_MASK: u64 = 0xf;
pub(super) const COUNTING: u64 = 1 << 4;
const SEQUENCE_SHIFT: u32 = 5;
const READER_SHIFT: u32 = 28;

impl Epoch {
    pub const FORKED: Self = Self(0);

    pub fn for_new_reader() -> Self {
        static READERS: AtomicU64 = AtomicU64::new(1);
        Self(READERS.fetch_add(1, Ordering::Relaxed) << READER_SHIFT | COUNTING)
    }

    /// This reader's next epoch, after `gap` has ended this one.
    pub fn renewed(self, gap: Gap) -> Self {
        let next = Self((self.0 & !GAP_MASK).wrapping_add(1 << SEQUENCE_SHIFT));
        let next = if next.reader() == self.reader() {
            next
        } else {
            Self::for_new_reader()
        };
        Self(next.0 | gap as u64)
    }

    /// The epoch of an engine's stretch of counting, given the reader's first epoch. `between` is the
    /// reason to report if two readings come from different stretches.
    #[inline]
    pub fn in_stretch(self, stretch: u64, between: Gap) -> Self {
        let sequence = stretch << SEQUENCE_SHIFT & ((1 << READER_SHIFT) - 1);
        Self(self.0 | sequence | between as u64)
    }

    /// The epoch of a reading by this reader that has no value.
    pub fn failed(self, gap: Gap) -> Self {
        Self(self.0 & !(COUNTING | GAP_MASK) | gap as u64)
    }

    #[inline]
    pub fn is_counting(self) -> bool {
        self.0 & COUNTING != 0
    }

    /// Whether counting went on unbroken from `start` to this reading.
    #[inline]
    pub fn follows(self, start: Self) -> Result<(), Gap> {
        if self == start && self.is_counting() {
            Ok(())
        } else {
            Err(self.gap_since(start))
        }
    }

    #[cold]
    fn gap_since(self, start: Self) -> Gap {
        let failures = [self, start].map(|epoch| (!epoch.is_counting()).then(|| epoch.gap()));
        let mut failures = failures.into_iter().flatten();
        if let Some(gap) = failures.clone().find(|gap| !gap.concerns_only_the_pmu()) {
            gap
        } else if self.reader() != start.reader() {
            Gap::OtherReader
        } else if self.0 >> SEQUENCE_SHIFT < start.0 >> SEQUENCE_SHIFT {
            Gap::Reversed
        } else {
            failures.next().unwrap_or(self.gap())
        }
    }

    /// The sequence number, the "counting" bit and the gap. Profiles store this, so its layout is fixed.
    #[inline]
    pub fn status(self) -> u32 {
        self.0 as u32
    }

    fn reader(self) -> u64 {
        self.0 >> READER_SHIFT
    }

    fn gap(self) -> Gap {
        let code = match (self.0 & GAP_MASK) as u8 {
            STOPPED => self.0 as u8,
            code => code,
        };
        Gap::ALL
            .into_iter()
            .find(|gap| *gap as u8 == code)
            .unwrap_or(Gap::ReadFailed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_epoch_of_one_reader_can_be_subtracted() {
        let first = Epoch::for_new_reader();
        let second = first.renewed(Gap::Lost);
        assert_eq!(first.follows(first), Ok(()));
        assert_eq!(second.follows(second), Ok(()));
        assert_eq!(second.follows(first), Err(Gap::Lost));
        assert_eq!(first.follows(second), Err(Gap::Reversed));
        assert_eq!(
            first.follows(Epoch::for_new_reader()),
            Err(Gap::OtherReader)
        );
        assert_eq!(Epoch::FORKED.follows(first), Err(Gap::Forked));
        assert_eq!(Epoch::FORKED.follows(Epoch::FORKED), Err(Gap::Forked));
    }

    #[test]
    fn a_failed_reading_gives_its_reason_from_either_end() {
        let good = Epoch::for_new_reader();
        for gap in Gap::ALL {
            let bad = good.failed(gap);
            for (end, start) in [(good, bad), (bad, good), (bad, bad)] {
                assert_eq!(end.follows(start), Err(gap));
            }
        }
    }

    #[test]
    fn the_last_epoch_does_not_run_into_another_reader() {
        let (first, neighbour) = (Epoch::for_new_reader(), Epoch::for_new_reader());
        let last = Epoch(first.0 | ((1 << READER_SHIFT) - (1 << SEQUENCE_SHIFT)));
        assert!(last.renewed(Gap::Lost).reader() > neighbour.reader());
    }
}
