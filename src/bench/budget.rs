//! Limits on a region's count, for tests.

use super::error::{BenchError, one_event};
use super::figure::Figure;
use super::repeat::Repeat;
use super::summary::Summary;
use crate::error::Result;
use crate::event::IntoEvents;
use crate::functions::Functions;
use crate::functions::own::{as_compiled, in_own_files};
use crate::text::{Escaped, Grouped};

/// How many functions a failed budget names.
const MOST_NAMED: usize = 5;

/// Fails a test unless `region` counts at most `limit` of `event`.
///
/// ```
/// use std::hint::black_box;
///
/// // On x86-64, try "instructions-translated:u", which is exact with no PMU.
/// pmcount::bench::assert_budget("page-faults", 0, || black_box(21_u64) * 2);
/// ```
///
/// # Panics
/// Wherever [`check_budget`] gives an error, so a region that could not be counted never passes.
#[track_caller]
pub fn assert_budget<T>(event: impl IntoEvents, limit: u64, region: impl FnMut() -> T) {
    if let Err(error) = check_budget(event, limit, region) {
        panic!("{error}");
    }
}

/// Runs `region` as a default [`Repeat`] does, and applies [`Summary::check_budget`].
///
/// ```
/// let faults = pmcount::bench::check_budget("page-faults", 0, || 21 * 2)?;
/// assert_eq!(faults.as_u64(), Some(0));
/// # Ok::<(), pmcount::Error>(())
/// ```
///
/// # Errors
/// As [`Repeat::run`] and [`Summary::check_budget`].
pub fn check_budget<T>(
    event: impl IntoEvents,
    limit: u64,
    region: impl FnMut() -> T,
) -> Result<Figure> {
    let event = one_event("a budget", event)?;
    Repeat::new(event).run(region)?.check_budget(event, limit)
}

impl Summary {
    /// Checks that a whole run counts at most `limit` of `event`, and returns the figure it compared.
    ///
    /// Translated and stepped events have no noise, so their maximum is used. For a PMU's user-mode
    /// instructions and branches it is the mean, rounded down. For other events it is the minimum, as
    /// noise only adds.
    ///
    /// ```
    /// # use pmcount::bench::Repeat;
    /// let nap = || std::thread::sleep(std::time::Duration::from_millis(1));
    /// let summary = Repeat::new("wall-time").runs(3).run(nap)?;
    /// let error = summary.check_budget("wall-time", 1_000).unwrap_err();
    /// assert_eq!(error.kind(), pmcount::ErrorKind::OverBudget);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`OverBudget`](crate::ErrorKind::OverBudget) past the limit, which for a translated event names
    /// the functions that cost most. [`NoValue`](crate::ErrorKind::NoValue) if any run had no value or only an estimate, or if
    /// the work failed, did not finish or was partly [uncounted](Self::uncounted).
    pub fn check_budget(&self, event: impl IntoEvents, limit: u64) -> Result<Figure> {
        let event = one_event("a budget", event)?;
        let Some(summary) = self.event(event) else {
            return BenchError::BudgetInput(event).fail();
        };
        let (statistic, found) = match summary.mean {
            _ if event.is_exact() => ("the maximum", summary.max()),
            Some(mean) => (
                "the mean",
                Some(Figure::whole(mean.total / mean.iterations)),
            ),
            None => ("the minimum", summary.min()),
        };
        let runs = self.runs;
        match (found, summary.shortfalls(runs).chain(self.failure()).next()) {
            (Some(found), None) if found.rank() <= Figure::whole(limit).rank() => Ok(found),
            (Some(found), None) => BenchError::OverBudget {
                event,
                found,
                limit,
                statistic,
                runs,
                costliest: summary.functions().map(costliest).unwrap_or_default(),
            }
            .fail(),
            (_, reason) => {
                let reason = reason.unwrap_or_else(|| "there were no runs".to_owned());
                BenchError::Unchecked { event, reason }.fail()
            }
        }
    }
}

/// A line for each of the functions that cost most. An optimized region is often one function, so the
/// user's inlined ones are named if there is debug information.
fn costliest(functions: &Functions) -> String {
    let own = in_own_files(functions);
    let functions = (as_compiled(functions).clone()).with_inlined(|name| own.contains(name));
    let (total, iterations) = (functions.total() as f64, functions.iterations() as f64);
    let lines = functions.all().iter().take(MOST_NAMED).map(|function| {
        let (count, name) = (function.count() as f64, Escaped(function.name()));
        let mean = Grouped((count / iterations).round()).to_string();
        format!("\n{mean:>13}  {:5.1}%  {name}", 100.0 * count / total)
    });
    match String::from_iter(lines) {
        lines if lines.is_empty() => lines,
        lines => format!("; these functions cost most in a run:{lines}"),
    }
}
