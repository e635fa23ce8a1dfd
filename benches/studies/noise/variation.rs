//! What the runs of one condition come to.

use crate::sums::Run;

/// Coefficients of variation are in percent.
pub struct Variation {
    /// Each run's own coefficient, in ascending order.
    pub within_runs: Vec<f64>,
    pub of_means: f64,
    pub of_minima: f64,
    /// The least count of all.
    pub minimum: f64,
}

impl Variation {
    /// Needs two runs or more, each of two sums or more.
    pub fn of(runs: &[Run]) -> Self {
        let floats = |run: &Run| run.counts.iter().map(|&it| it as f64).collect();
        let runs: Vec<Vec<f64>> = runs.iter().map(floats).collect();
        let each = |figure: fn(&[f64]) -> f64| runs.iter().map(|it| figure(it)).collect();
        let [mut within_runs, means, minima]: [Vec<f64>; 3] = [coefficient, mean, least].map(each);
        within_runs.sort_by(f64::total_cmp);
        Self {
            within_runs,
            of_means: coefficient(&means),
            of_minima: coefficient(&minima),
            minimum: least(&minima),
        }
    }

    pub fn within_median_run(&self) -> f64 {
        let runs = &self.within_runs;
        f64::midpoint(runs[(runs.len() - 1) / 2], runs[runs.len() / 2])
    }

    pub fn within_worst_run(&self) -> f64 {
        self.within_runs[self.within_runs.len() - 1]
    }
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn least(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}

fn coefficient(values: &[f64]) -> f64 {
    let mean = mean(values);
    let squares: f64 = values.iter().map(|it| (it - mean).powi(2)).sum();
    100.0 * (squares / (values.len() - 1) as f64).sqrt() / mean
}
