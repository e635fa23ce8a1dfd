//! The names of spans, and their arguments.

use crate::profile::format::{Role, tag};

/// A span's name, made once by [`Profiler::label`](crate::Profiler::label).
///
/// Used with another profiler, it does no harm, and shows as `(unknown label)`.
// The upper 32 bits are the profiler's key. The lower 32 are a record's tag, with its kind left 0.
#[doc(alias("StringId", "EventId"))]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub(super) u64);

impl Label {
    pub(super) const UNKNOWN: Self = Self(0);

    pub(super) fn new(key: u32, index: u32) -> Self {
        Self(u64::from(key) << 32 | u64::from(index) << tag::BITS)
    }

    pub(super) fn is_known(self) -> bool {
        self.0 as u32 != 0
    }

    #[inline(always)]
    pub(super) fn in_role(self, role: Role) -> Self {
        Self(self.0 | (role as u64) << (Role::SHIFT + tag::BITS))
    }

    /// Turns `bits`, a label combined with a record's kind, into a tag for the profiler whose label 0
    /// is `origin`. Another profiler's label becomes label 0.
    #[inline(always)]
    pub(super) fn tag(bits: u64, origin: Self, kind_mask: u32) -> u32 {
        let own = bits ^ origin.0;
        if own < Role::LIMIT << tag::BITS {
            own as u32
        } else {
            foreign(own as u32 & (kind_mask | Role::MASK << tag::BITS))
        }
    }
}

/// Marks the branch as unlikely, which makes the usual case one instruction shorter.
#[cold]
#[inline]
fn foreign(tag: u32) -> u32 {
    tag
}

/// What a span is about, such as a query's key: a `u64` or a [`Label`].
// No other integer type may ever convert to it, or `span_with(label, 0)` would stop compiling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Argument {
    pub(super) kind: u32,
    pub(super) bits: u64,
}

impl From<u64> for Argument {
    #[inline]
    fn from(number: u64) -> Self {
        Self {
            kind: tag::BEGIN_WITH_NUMBER,
            bits: number,
        }
    }
}

impl From<Label> for Argument {
    #[inline]
    fn from(label: Label) -> Self {
        Self {
            kind: tag::BEGIN_WITH_LABEL,
            bits: label.0,
        }
    }
}
