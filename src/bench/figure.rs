//! A number that stays exact when it is whole, and the spread of an event's numbers over the runs.

use std::fmt;

/// One statistic of an event. It is a whole number unless it is an average over a benchmark's
/// iterations.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(try_from = "WholeOrReal"))]
pub struct Figure(WholeOrReal);

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(
    feature = "serde",
    serde(untagged, expecting = "a figure is no number")
)]
enum WholeOrReal {
    Whole(u64),
    /// Finite, positive, and not a `u64`.
    Real(f64),
}

impl TryFrom<WholeOrReal> for Figure {
    type Error = &'static str;

    fn try_from(saved: WholeOrReal) -> Result<Self, Self::Error> {
        match saved {
            WholeOrReal::Whole(whole) => Ok(Self::whole(whole)),
            WholeOrReal::Real(real) => Self::real(real).ok_or("a figure must be 0 or more"),
        }
    }
}

impl Figure {
    /// The exact figure, if it is whole.
    pub fn as_u64(self) -> Option<u64> {
        match self.0 {
            WholeOrReal::Whole(whole) => Some(whole),
            WholeOrReal::Real(_) => None,
        }
    }

    /// The nearest `f64`, which is finite and not negative.
    pub fn as_f64(self) -> f64 {
        match self.0 {
            WholeOrReal::Whole(whole) => whole as f64,
            WholeOrReal::Real(real) => real,
        }
    }

    pub(super) fn whole(whole: u64) -> Self {
        Self(WholeOrReal::Whole(whole))
    }

    /// `None` for what no count can be: negative, infinite or NaN.
    pub(super) fn real(real: f64) -> Option<Self> {
        let is_whole = real.fract() == 0.0 && real < u64::MAX as f64;
        (real.is_finite() && real >= 0.0).then_some(Self(match is_whole {
            true => WholeOrReal::Whole(real as u64),
            false => WholeOrReal::Real(real),
        }))
    }

    /// Orders exactly, even where two counts round to the same `f64`.
    pub(super) fn rank(self) -> (u64, u64) {
        (self.as_f64().to_bits(), self.as_u64().unwrap_or(u64::MAX))
    }

    /// How far this is above `lower`, with no rounding before the subtraction.
    pub(super) fn above(self, lower: Self) -> f64 {
        match (self.0, lower.0) {
            (WholeOrReal::Whole(high), WholeOrReal::Whole(low)) => high.saturating_sub(low) as f64,
            _ => self.as_f64() - lower.as_f64(),
        }
    }
}

/// All the digits, with no separators.
impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            WholeOrReal::Whole(whole) => whole.fmt(f),
            WholeOrReal::Real(real) => real.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Statistics {
    pub min: Figure,
    pub median: Figure,
    pub max: Figure,
    pub cv: Option<f64>,
}

impl Statistics {
    /// `None` if there are no figures.
    pub fn of(mut figures: Vec<Figure>) -> Option<Self> {
        figures.sort_unstable_by_key(|figure| figure.rank());
        let (&min, &max) = figures.first().zip(figures.last())?;
        Some(Self {
            min,
            // The lower of two middle figures, so that it is one that was really counted.
            median: figures[(figures.len() - 1) / 2],
            max,
            cv: coefficient_of_variation(&figures, min),
        })
    }
}

/// Works on distances from the minimum, so that a small spread of huge counts is not rounded away.
fn coefficient_of_variation(figures: &[Figure], min: Figure) -> Option<f64> {
    if figures.len() < 2 {
        return None;
    }
    let runs = figures.len() as f64;
    let distances = || figures.iter().map(|figure| figure.above(min));
    let mean_distance = distances().sum::<f64>() / runs;
    if mean_distance == 0.0 {
        return Some(0.0);
    }
    let squares: f64 = distances().map(|it| (it - mean_distance).powi(2)).sum();
    let cv = (squares / (runs - 1.0)).sqrt() / (min.as_f64() + mean_distance);
    cv.is_finite().then_some(cv)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of(counts: &[u64]) -> Statistics {
        Statistics::of(counts.iter().copied().map(Figure::whole).collect()).unwrap()
    }

    #[test]
    fn known_answers() {
        let odd = of(&[30, 10, 20]);
        assert_eq!((odd.median.as_u64(), odd.cv), (Some(20), Some(0.5)));
        assert_eq!(of(&[4, 1, 3, 2]).median.as_u64(), Some(2));
        assert_eq!(of(&[7]).cv, None);
        assert_eq!(of(&[0, 0]).cv, Some(0.0));
        assert!(of(&[u64::MAX, u64::MAX - 1]).cv > Some(0.0));
        assert_eq!(Statistics::of(Vec::new()), None);
    }

    #[test]
    fn whole_and_fractional_figures_sort_together() {
        let figures = [2.5, 3.0, 0.25, 2.0, -0.0].map(|it| Figure::real(it).unwrap());
        let Statistics {
            min, median, max, ..
        } = Statistics::of(figures.to_vec()).unwrap();
        assert_eq!([min, median, max].map(Figure::as_u64), [0, 2, 3].map(Some));
        assert_eq!([-1.0, f64::NAN, f64::INFINITY].map(Figure::real), [None; 3]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(3),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn order_statistics_are_exact_at_any_size(base: u64, offsets in vec(0..500_u64, 1..40)) {
            let counts: Vec<u64> = offsets.iter().map(|it| base.wrapping_add(*it)).collect();
            let found = of(&counts);
            prop_assert_eq!(found.min.as_u64(), counts.iter().copied().min());
            prop_assert_eq!(found.max.as_u64(), counts.iter().copied().max());
            let median = found.median.as_u64().unwrap();
            prop_assert!(2 * counts.iter().filter(|it| **it < median).count() < counts.len());
            prop_assert!(2 * counts.iter().filter(|it| **it > median).count() <= counts.len());
            prop_assert_eq!(found.cv > Some(0.0), found.min != found.max);
        }

        #[test]
        fn variation_agrees_with_integer_arithmetic(counts in vec(1..1_u64 << 40, 2..40)) {
            let runs = counts.len() as u128;
            let sum: u128 = counts.iter().map(|it| u128::from(*it)).sum();
            let squares: u128 = counts.iter().map(|it| u128::from(*it).pow(2)).sum();
            let variance = (runs * squares - sum * sum) as f64 / (runs * (runs - 1)) as f64;
            let expected = variance.sqrt() * runs as f64 / sum as f64;
            prop_assert!((of(&counts).cv.unwrap() - expected).abs() <= expected * 1e-9);
        }
    }
}
