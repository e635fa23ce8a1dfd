//! Repeats, their statistics and derived metrics, and budgets for tests.
//!
//! [`Repeat`] runs a closure many times and gives a [`Summary`]. [`assert_budget`] fails a test whose
//! region counts too much.

mod budget;
pub(crate) mod bystanders;
mod error;
pub(crate) mod event_summary;
mod figure;
#[cfg(feature = "serde")]
mod format;
pub(crate) mod machine;
pub(crate) mod mean;
pub(crate) mod metric;
#[cfg(feature = "serde")]
pub(crate) mod origin;
mod repeat;
pub(crate) mod samples;
mod session;
pub(crate) mod summary;
pub(crate) mod table;

pub use budget::{assert_budget, check_budget};
pub use event_summary::EventSummary;
pub use figure::Figure;
pub use metric::{Metric, MetricSummary};
pub use repeat::Repeat;
pub use summary::Summary;
