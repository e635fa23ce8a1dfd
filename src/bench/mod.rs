//! Repeats, their statistics and derived metrics, and budgets for tests.
//!
//! [`Repeat`] runs a closure many times and gives a [`Summary`]. [`assert_budget`] fails a test whose
//! region counts too much.

mod budget;
#[cfg(feature = "cli")]
pub(crate) mod collector;
mod error;
mod figure;
#[cfg(feature = "serde")]
mod format;
mod least_runs;
mod metric;
mod repeat;
mod samples;
mod statistics;
mod summary;
mod table;

pub use budget::{assert_budget, check_budget};
pub use figure::Figure;
pub use metric::{Metric, MetricSummary};
pub use repeat::Repeat;
pub use summary::{EventSummary, Summary};
