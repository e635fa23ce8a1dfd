//! One figure in both files, and the figures of one event.

use num_traits::{Signed, Zero};
use serde::Serialize;

use super::breakdown::Breakdown;
use super::input::Value;
use super::limit::Limit;
use crate::shared::attribution::{Absence, Attributed};
use crate::shared::comparable::EventKind;
use crate::shared::number::{self, Number};
use crate::shared::statistic::Statistic;

/// What the gate decides. The variants are ordered from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Passed,
    Undecided,
    Exceeded,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Both,
    New,
    Vanished,
}

pub struct Row<'a> {
    pub label: String,
    pub presence: Presence,
    pub old: Value,
    pub new: Value,
    pub old_calls: Option<u64>,
    pub new_calls: Option<u64>,
    /// `None` unless both values are exact and measure the same thing.
    pub change: Option<Number>,
    /// The rise that is allowed beside the limit, because the figure varies from run to run.
    pub noise: Number,
    /// Which of the results' figures are compared.
    pub statistic: Option<Statistic>,
    /// `None` if the row is not gated.
    pub outcome: Option<Decision>,
    pub limit: Option<&'a Limit>,
    /// The change by function, if both files have them.
    pub breakdown: Option<Breakdown<'a>>,
    /// The new file's functions, if there are none to compare them with.
    pub only_new: Option<Attributed<'a>>,
    /// A file that has no functions for a figure that was compared, and why.
    pub unattributed: Option<(&'a str, Absence)>,
    pub is_from_two_machines: bool,
}

impl Row<'_> {
    pub fn percent(&self) -> Option<Number> {
        let old = self.old.exact().filter(|old| !old.is_zero())?;
        Some(self.change.as_ref()? * number::whole(100) / old)
    }

    /// The size of the change or, if that is not known, a lower bound on it.
    pub fn size_of_change(&self) -> Option<Number> {
        let least_rise =
            || Some(self.new.lower_bound()? - self.old.exact()?).filter(Signed::is_positive);
        self.change.as_ref().map(Signed::abs).or_else(least_rise)
    }

    pub fn has_calls(&self) -> bool {
        self.old_calls.or(self.new_calls).is_some()
    }

    pub fn is_unchanged(&self) -> bool {
        self.presence == Presence::Both
            && self.old_calls == self.new_calls
            && self.change.as_ref().is_some_and(Zero::is_zero)
    }
}

/// One event's rows, largest change first.
pub struct Section<'a> {
    pub event: EventKind,
    pub is_gated: bool,
    /// Whether it is the modelled cycles that come with instructions, which nobody has asked to see.
    pub is_secondary: bool,
    /// Whether any row has calls or operations.
    pub has_calls: bool,
    pub rows: Vec<Row<'a>>,
    /// Whether there is too little to compare, whatever the rows say.
    pub is_unsound: bool,
}

impl Section<'_> {
    pub fn counted_nothing(&self) -> bool {
        let is_zero = |value: &Value| value.exact().is_some_and(Zero::is_zero);
        let mut gated = self.rows.iter().filter(|row| row.outcome.is_some());
        gated.all(|row| is_zero(&row.old) && is_zero(&row.new))
    }
}
