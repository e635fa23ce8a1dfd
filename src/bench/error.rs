//! The limits of a repeat, why one could not be run, and why a budget was not kept.

use super::figure::Figure;
use crate::error::{Cause, Error, ErrorKind};
use crate::event::Event;
use crate::text::{Escaped, Grouped};

/// The most runs, and the most warm-up runs.
pub(super) const MAX_RUNS: usize = 1_000_000;
/// The most runs times events, which keeps the samples within 256 MiB.
pub(super) const MAX_COUNTS: usize = 16_000_000;

#[derive(Debug, thiserror::Error)]
pub(super) enum BenchError {
    #[error("{0} runs were asked for; use 1 to {max}", max = Grouped(MAX_RUNS))]
    Runs(usize),
    #[error("{0} warm-up runs were asked for; use at most {max}", max = Grouped(MAX_RUNS))]
    WarmUp(usize),
    #[error(
        "{runs} runs of {events} events are more than {max} counts; use fewer of either",
        max = Grouped(MAX_COUNTS)
    )]
    TooManyCounts { runs: usize, events: usize },
    #[error("a run cannot have 0 operations; give at least 1, or leave `operations` out")]
    NoOperations,
    #[error("the run at index {0} has other events than the first; count the same list in each")]
    UnevenRuns(usize),
    #[error("{subject} takes one event, but {found} were given")]
    NotOneEvent { subject: &'static str, found: usize },
    #[error("the metric `{}` needs `{event}`, which is not counted; add it to the events", Escaped(.metric))]
    MetricInput { metric: String, event: Event },
    #[error("two metrics are named `{}`; rename one", Escaped(.0))]
    MetricName(String),
    #[error("there is a budget for `{0}`, which is not counted; add it to the events")]
    BudgetInput(Event),
    #[error("the budget for `{event}` cannot be checked: {reason}")]
    Unchecked { event: Event, reason: String },
    #[error(
        "over budget: `{event}` is {}, and at most {} is allowed ({} of {runs} runs){}",
        Grouped(.found), Grouped(.limit), .statistic, .costliest
    )]
    OverBudget {
        event: Event,
        found: Figure,
        limit: u64,
        statistic: &'static str,
        runs: u64,
        /// Lines that name the functions which cost most, if there are counts by function.
        costliest: String,
    },
}

impl Cause for BenchError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Unchecked { .. } => ErrorKind::NoValue,
            Self::OverBudget { .. } => ErrorKind::OverBudget,
            _ => ErrorKind::InvalidInput,
        }
    }
}

impl BenchError {
    pub fn fail<T>(self) -> crate::error::Result<T> {
        Err(Error::new(self))
    }
}

/// The only event of a list.
pub(super) fn one_event(
    subject: &'static str,
    events: impl crate::event::IntoEvents,
) -> crate::error::Result<Event> {
    match crate::event::collect(events)?[..] {
        [event] => Ok(event),
        ref several => BenchError::NotOneEvent {
            subject,
            found: several.len(),
        }
        .fail(),
    }
}
