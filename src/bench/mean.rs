//! The mean of consecutive iterations, which is the figure of an exact event.

use std::num::NonZeroU64;

use super::figure::Figure;

/// A total and the iterations that it covers, so that the mean is an exact fraction.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Mean {
    /// The count of all the iterations together.
    pub total: u64,
    /// How many there were.
    pub iterations: NonZeroU64,
    /// How far the mean of another measurement may lie from this one. It is 0 if the count repeats.
    #[cfg_attr(feature = "serde", serde(default))]
    pub noise: f64,
}

impl Mean {
    pub(super) fn figure(self) -> Option<Figure> {
        match self.total % self.iterations {
            0 => Some(Figure::whole(self.total / self.iterations)),
            _ => Figure::real(self.total as f64 / self.iterations.get() as f64),
        }
    }
}
