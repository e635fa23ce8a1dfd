//! A number that stays exact when it is whole.

use std::fmt;

/// One statistic of an event. It is a whole number unless it is an average over a benchmark's
/// iterations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure(Number);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Number {
    Whole(u64),
    /// Finite, positive, and not a `u64`.
    Real(f64),
}

impl Figure {
    /// The exact figure, if it is whole.
    pub fn as_u64(self) -> Option<u64> {
        match self.0 {
            Number::Whole(whole) => Some(whole),
            Number::Real(_) => None,
        }
    }

    /// The nearest `f64`, which is finite and not negative.
    pub fn as_f64(self) -> f64 {
        match self.0 {
            Number::Whole(whole) => whole as f64,
            Number::Real(real) => real,
        }
    }

    pub(super) fn whole(whole: u64) -> Self {
        Self(Number::Whole(whole))
    }

    /// `None` for what no count can be: negative, infinite or NaN.
    pub(super) fn real(real: f64) -> Option<Self> {
        let is_whole = real.fract() == 0.0 && real < u64::MAX as f64;
        (real.is_finite() && real >= 0.0).then_some(Self(match is_whole {
            true => Number::Whole(real as u64),
            false => Number::Real(real),
        }))
    }

    /// Orders exactly, even where two counts round to the same `f64`.
    pub(super) fn rank(self) -> (u64, u64) {
        (self.as_f64().to_bits(), self.as_u64().unwrap_or(u64::MAX))
    }

    /// How far this is above `lower`, with no rounding before the subtraction.
    pub(super) fn above(self, lower: Self) -> f64 {
        match (self.0, lower.0) {
            (Number::Whole(high), Number::Whole(low)) => high.saturating_sub(low) as f64,
            _ => self.as_f64() - lower.as_f64(),
        }
    }
}

/// All the digits, with no separators.
impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Number::Whole(whole) => whole.fmt(f),
            Number::Real(real) => real.fmt(f),
        }
    }
}
