//! The mean of some runs, and how well they pin it down.

#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub runs: usize,
    pub mean: f64,
    /// Exact at any size if the runs agree.
    pub rounded_mean: u64,
    /// The square of the standard error. It is 0 only if the runs agree, and `None` for one run.
    pub variance_of_mean: Option<f64>,
}

impl Moments {
    pub fn of(figures: &[u64]) -> Option<Self> {
        // Differences from the least keep their precision, however large the counts are.
        let least = *figures.iter().min()?;
        let excesses = || figures.iter().map(|figure| (figure - least) as f64);
        let runs = figures.len() as f64;
        let excess = excesses().sum::<f64>() / runs;
        let squares: f64 = excesses().map(|it| (it - excess).powi(2)).sum();
        Some(Self {
            runs: figures.len(),
            mean: least as f64 + excess,
            rounded_mean: least.saturating_add(excess.round() as u64),
            variance_of_mean: (figures.len() > 1).then(|| squares / (runs - 1.0) / runs),
        })
    }
}
