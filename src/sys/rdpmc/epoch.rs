//! The word that says whether two readings may be subtracted.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::sys::missing::Missing;

/// The reasons why no count may span two readings, which are the first of [`Missing`]. A forked child
/// finds number 0 in a wiped page, and the profile format depends on numbers 1 to 3.
#[rustfmt::skip]
const GAPS: [Missing; 19] = {
    use Missing::*;
    [
        Forked, Lost, Unsettled, OtherCoreType, ReadFailed, Absent, OtherReader, Reversed, NotStepping,
        StepLimit, TrapTaken, SwitchedOff, NotTranslating, Untranslatable, UnreadableCode,
        RestartableSequence, Escaped, NoMemory, BadNesting,
    ]
};

/// Four bits have no room for the gaps from this one on, which only an engine has. They share this
/// code and borrow bits of the sequence number, which an engine's failed readings do not need.
const STOPPED: u64 = 13;

#[inline]
fn code_of(gap: Missing) -> u64 {
    let at = gap as u64;
    at.min(STOPPED) | at.saturating_sub(STOPPED) << SEQUENCE_SHIFT
}

/// Names a period in which one reader counted without a break. Two readings may be subtracted only if
/// they have the same epoch.
///
/// From the top, it has 36 bits of reader, a 23-bit sequence number, a "counting" bit and 4 bits for one
/// of the [`GAPS`]. The gap says why the reading has no value or, if it has one, what ended the epoch before.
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
    pub fn renewed(self, gap: Missing) -> Self {
        let next = Self((self.0 & !GAP_MASK).wrapping_add(1 << SEQUENCE_SHIFT));
        let next = if next.reader() == self.reader() {
            next
        } else {
            Self::for_new_reader()
        };
        Self(next.0 | code_of(gap))
    }

    /// The epoch of an engine's stretch of counting, given the reader's first epoch. `between` is the
    /// reason to report if two readings come from different stretches.
    #[inline]
    pub fn in_stretch(self, stretch: u64, between: Missing) -> Self {
        let sequence = stretch << SEQUENCE_SHIFT & ((1 << READER_SHIFT) - 1);
        Self(self.0 | sequence | code_of(between))
    }

    /// The epoch of a reading by this reader that has no value.
    pub fn failed(self, gap: Missing) -> Self {
        Self(self.0 & !(COUNTING | GAP_MASK) | code_of(gap))
    }

    #[inline]
    pub fn is_counting(self) -> bool {
        self.0 & COUNTING != 0
    }

    /// Whether counting went on unbroken from `start` to this reading.
    #[inline]
    pub fn follows(self, start: Self) -> Result<(), Missing> {
        if self == start && self.is_counting() {
            Ok(())
        } else {
            Err(self.gap_since(start))
        }
    }

    #[cold]
    fn gap_since(self, start: Self) -> Missing {
        let failures = [self, start].map(|epoch| (!epoch.is_counting()).then(|| epoch.gap()));
        let mut failures = failures.into_iter().flatten();
        if let Some(gap) = failures.clone().find(|gap| !gap.concerns_only_the_pmu()) {
            gap
        } else if self.reader() != start.reader() {
            Missing::OtherReader
        } else if self.0 >> SEQUENCE_SHIFT < start.0 >> SEQUENCE_SHIFT {
            Missing::Reversed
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

    fn gap(self) -> Missing {
        let code = match self.0 & GAP_MASK {
            STOPPED => self.0 & 0xff,
            code => code,
        };
        let found = GAPS.into_iter().find(|gap| code_of(*gap) == code);
        found.unwrap_or(Missing::ReadFailed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_epoch_of_one_reader_can_be_subtracted() {
        let first = Epoch::for_new_reader();
        let second = first.renewed(Missing::Lost);
        assert_eq!(first.follows(first), Ok(()));
        assert_eq!(second.follows(second), Ok(()));
        assert_eq!(second.follows(first), Err(Missing::Lost));
        assert_eq!(first.follows(second), Err(Missing::Reversed));
        assert_eq!(
            first.follows(Epoch::for_new_reader()),
            Err(Missing::OtherReader)
        );
        assert_eq!(Epoch::FORKED.follows(first), Err(Missing::Forked));
        assert_eq!(Epoch::FORKED.follows(Epoch::FORKED), Err(Missing::Forked));
    }

    #[test]
    fn a_failed_reading_gives_its_reason_from_either_end() {
        let good = Epoch::for_new_reader();
        for gap in GAPS {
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
        assert!(last.renewed(Missing::Lost).reader() > neighbour.reader());
    }
}
