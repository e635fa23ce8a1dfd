//! The mean of consecutive iterations, which is the figure of an exact event.

use std::num::NonZeroU64;

use super::figure::Figure;
use crate::event::{Event, Instrument};
use crate::functions::Functions;

/// Enough consecutive iterations to show a cost that comes once in several hundred.
pub(crate) const ENOUGH_ITERATIONS: u64 = 1024;
/// How many stretches of iterations are compared to find the noise.
pub(crate) const STRETCHES: usize = 4;
/// The noise, in standard errors. Few stretches give only a rough error, and two means are compared.
const STANDARD_ERRORS: f64 = 6.0;

/// A benchmark is long, and needs no more iterations, once it has counted this much. Time has no part
/// in that, so the same code always runs the same iterations.
pub(crate) fn long_count(event: Event) -> u64 {
    match event.instrument() {
        Some(Instrument::Stepping) => 50_000,
        _ => 250_000_000,
    }
}

/// Whether the code reads a clock or asks for random bytes, so that its count need not repeat.
pub(crate) fn reads_the_world(functions: &Functions) -> bool {
    const SIGNS: [&str; 4] = ["clock_gettime", "gettimeofday", "getrandom", "vdso"];
    let mut names = functions.all().iter().map(|function| function.name());
    names.any(|name| SIGNS.iter().any(|sign| name.contains(sign)))
}

/// The noise of a mean, from the means of separate stretches of its iterations.
pub(crate) fn noise_of(means: &[f64]) -> f64 {
    let count = means.len() as f64;
    if means.iter().all(|mean| *mean == means[0]) {
        return 0.0;
    }
    let centre = means.iter().sum::<f64>() / count;
    let squares: f64 = means.iter().map(|mean| (mean - centre).powi(2)).sum();
    STANDARD_ERRORS * (squares / (count - 1.0) / count).sqrt()
}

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
