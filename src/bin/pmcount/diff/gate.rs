//! The options that decide what is compared, and what fails.

use super::limit::Limit;

#[derive(clap::Args, Clone, Default)]
pub struct Gate {
    /// Exit with 3 if a benchmark or a label's self count rises by more than this: `1%`, an amount
    /// such as `500` or `10ms`, or `1%+50`. Can be repeated, with `NAME=`, `EVENT=` or `NAME@EVENT=` in front
    #[arg(
        long = "max-increase",
        value_name = "LIMIT",
        allow_hyphen_values = true
    )]
    pub limits: Vec<Limit>,
    /// Exit with 1 if a benchmark or a label has vanished, or the machines differ
    #[arg(long = "strict")]
    pub is_strict: bool,
    /// Compare and gate only these events; can be repeated [default: compare all; gate the counts
    /// that the scheduler does not decide, or else the times]
    #[arg(short, long = "event", value_name = "EVENTS")]
    pub events: Vec<String>,
    /// Gate the results of a command that failed too, as saved by `pmcount stat --ignore-failure`
    #[arg(long)]
    pub ignore_failure: bool,
    /// Gate what was counted, even if other threads or processes did work that was not
    #[arg(long)]
    pub ignore_uncounted: bool,
}

impl Gate {
    pub fn has_limits(&self) -> bool {
        !self.limits.is_empty()
    }

    /// The limit, if there is one for all figures.
    pub fn only_limit(&self) -> Option<&Limit> {
        match &self.limits[..] {
            [limit] if limit.scope.is_none() => Some(limit),
            _ => None,
        }
    }
}
