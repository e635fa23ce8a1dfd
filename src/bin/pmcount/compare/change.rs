//! How one mean differs from another, and whether chance could explain it.
//!
//! The test is Welch's, which allows the two commands unequal noise. The interval of their ratio is
//! Fieller's, which takes the noise of both into account and agrees with that test.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::stat::Moments;

/// The chance that all the intervals of a comparison hold their true values.
pub const CONFIDENCE: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Significance {
    Higher,
    Lower,
    /// Every run of both gave one figure.
    Same,
    /// The interval includes no change.
    Noise,
    /// One run says nothing about the noise.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct MeanChange {
    /// The new mean less the old.
    pub difference: f64,
    /// Half the width of the difference's interval. It is 0 if neither command varies.
    pub margin: Option<f64>,
    /// `None` if the old mean is 0.
    pub percent: Option<f64>,
    /// `None` if the old mean cannot be told from 0.
    pub percent_interval: Option<[f64; 2]>,
    pub verdict: Significance,
}

/// Compares each pair of an old and a new figure.
///
/// With a dozen events, an interval that is wrong one time in twenty would find a change in half of
/// all comparisons of a command with itself. So the risk is divided among the pairs that vary.
pub fn of_all(pairs: &[Option<[Moments; 2]>]) -> Vec<Option<MeanChange>> {
    let varies = |pair: &&[Moments; 2]| pair.iter().any(|it| it.variance_of_mean > Some(0.0));
    let risk = (1.0 - CONFIDENCE) / pairs.iter().flatten().filter(varies).count().max(1) as f64;
    let change =
        |pair: &Option<[Moments; 2]>| pair.map(|[old, new]| MeanChange::of(old, new, risk));
    pairs.iter().map(change).collect()
}

impl MeanChange {
    /// `risk` is the chance that the interval misses the true change.
    fn of(old: Moments, new: Moments, risk: f64) -> Self {
        let variances = old.variance_of_mean.zip(new.variance_of_mean);
        let difference = match variances {
            Some((0.0, 0.0)) => {
                (i128::from(new.rounded_mean) - i128::from(old.rounded_mean)) as f64
            }
            _ => new.mean - old.mean,
        };
        // How far chance may move each mean, squared.
        let reaches = variances.and_then(|(of_old, of_new)| {
            let t = critical_t([(of_old, old.runs), (of_new, new.runs)], risk)?;
            Some([of_old, of_new].map(|variance| t * t * variance))
        });
        let margin = reaches.map(|[of_old, of_new]| (of_old + of_new).sqrt());
        let percent_interval = reaches.and_then(|[of_old, of_new]| {
            let scale = old.mean.powi(2) - of_old;
            let centre = old.mean * difference + of_old;
            let half = (of_old * new.mean.powi(2) + of_new * scale).sqrt();
            (scale > 0.0).then(|| [centre - half, centre + half].map(|it| 100.0 * it / scale))
        });
        Self {
            difference,
            margin,
            percent: (old.mean > 0.0).then(|| 100.0 * difference / old.mean),
            percent_interval,
            verdict: match margin {
                None => Significance::Unknown,
                Some(margin) if difference > margin => Significance::Higher,
                Some(margin) if difference < -margin => Significance::Lower,
                Some(0.0) => Significance::Same,
                Some(_) => Significance::Noise,
            },
        }
    }
}

/// How many standard errors the interval reaches, given the variance of each mean and its runs.
fn critical_t(sides: [(f64, usize); 2], risk: f64) -> Option<f64> {
    let total: f64 = sides.iter().map(|(variance, _)| variance).sum();
    if total == 0.0 {
        return Some(0.0);
    }
    let shares = sides.map(|(variance, runs)| (variance / total).powi(2) / (runs - 1) as f64);
    let distribution = StudentsT::new(0.0, 1.0, 1.0 / (shares[0] + shares[1])).ok()?;
    Some(distribution.inverse_cdf(1.0 - risk / 2.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pair(old: &[u64], new: &[u64]) -> Option<[Moments; 2]> {
        Some([Moments::of(old)?, Moments::of(new)?])
    }

    fn change(old: &[u64], new: &[u64]) -> MeanChange {
        of_all(&[pair(old, new)])[0].unwrap()
    }

    #[track_caller]
    fn assert_near(value: f64, expected: f64) {
        assert!(
            (value / expected - 1.0).abs() < 2e-4,
            "{value}, not {expected}"
        );
    }

    #[test]
    fn critical_values_are_those_of_the_tables() {
        for (runs, risk, expected) in [
            (2, 0.05, 12.706),
            (11, 0.05, 2.2281),
            (11, 0.001, 4.5869),
            (1_000_000, 0.05, 1.96),
            (1_000_000, 0.001, 3.2905),
        ] {
            assert_near(
                critical_t([(1.0, runs), (0.0, runs)], risk).unwrap(),
                expected,
            );
        }
    }

    /// Student's figures for two sleeping drugs, in tenths of an hour and moved up by 10 hours. R's
    /// `t.test` gives the interval -0.2054832 to 3.3654832 hours.
    #[test]
    fn the_interval_is_that_of_a_published_example() {
        let old = [107, 84, 98, 88, 99, 134, 137, 108, 100, 120];
        let new = [119, 108, 111, 101, 99, 144, 155, 116, 146, 134];
        let found = change(&old, &new);
        assert_near(found.difference - found.margin.unwrap(), -2.054832);
        assert_near(found.difference + found.margin.unwrap(), 33.654832);
        assert_eq!(found.verdict, Significance::Noise);

        // At either end of the ratio's interval, the t statistic of `new - ratio * old` is critical.
        let [old, new] = pair(&old, &new).unwrap();
        let [of_old, of_new] = [old, new].map(|it| it.variance_of_mean.unwrap());
        let critical = found.margin.unwrap() / (of_old + of_new).sqrt();
        for (percent, sign) in found.percent_interval.unwrap().into_iter().zip([1.0, -1.0]) {
            let ratio = 1.0 + percent / 100.0;
            let t = (new.mean - ratio * old.mean) / (of_new + ratio * ratio * of_old).sqrt();
            assert_near(t, sign * critical);
        }
    }

    #[test]
    fn counts_that_repeat_differ_by_one_at_any_size() {
        let large = u64::MAX - 1;
        let found = change(&[large; 3], &[large + 1; 3]);
        assert_eq!(
            (found.difference, found.margin, found.verdict),
            (1.0, Some(0.0), Significance::Higher)
        );
        assert_eq!(change(&[large; 3], &[large; 3]).verdict, Significance::Same);
        assert_eq!(change(&[7], &[9]).verdict, Significance::Unknown);
    }

    #[test]
    fn a_baseline_near_zero_has_no_interval_in_percent() {
        let found = change(&[0, 0, 0, 4000, 0], &[0; 5]);
        assert_eq!(
            (found.verdict, found.percent_interval),
            (Significance::Noise, None)
        );
        assert_eq!(change(&[0; 3], &[5; 3]).percent, None);
    }

    /// In how many of 400 comparisons of 8 events any is said to change. The noise has a long tail
    /// upwards, as that of times does.
    fn alarms(rise: u64) -> usize {
        let mut random = fastrand::Rng::with_seed(1);
        let mut runs = |least: u64| {
            let run = |_| least + (-50.0 * (1.0 - random.f64()).ln()) as u64;
            Vec::from_iter((0..20).map(run))
        };
        let is_alarm = |_: &u32| {
            let rises = [rise, 0, 0, 0, 0, 0, 0, 0];
            let changes = of_all(&rises.map(|rise| pair(&runs(1000), &runs(1000 + rise))));
            changes
                .iter()
                .flatten()
                .any(|it| it.verdict != Significance::Noise)
        };
        (0..400).filter(is_alarm).count()
    }

    #[test]
    fn the_same_command_is_seldom_called_different_and_a_slower_one_usually() {
        let (same, slower) = (alarms(0), alarms(100));
        assert!(same <= 20 && slower >= 390, "{same}, {slower}");
    }
}
