//! Why a benchmark, or a whole target, has no figure.

use serde::{Deserialize, Serialize};

/// The end of a failed benchmark's output is what tells why.
const SHOWN_LINES: usize = 40;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub kind: ProblemKind,
    /// A clause about the benchmark, which calls it "it".
    pub reason: String,
    pub output: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ProblemKind {
    /// It may work well, but we cannot tell what it measures.
    Uncountable,
    /// It chose to measure nothing, so it is as if it were not there.
    Empty,
    Failed,
    TimedOut,
}

impl ProblemKind {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut)
    }
}

impl Problem {
    pub fn new(kind: ProblemKind, reason: impl Into<String>) -> Self {
        Self {
            kind,
            reason: reason.into(),
            output: Vec::new(),
        }
    }

    pub fn uncountable(reason: impl Into<String>) -> Self {
        Self::new(ProblemKind::Uncountable, reason)
    }

    pub fn failure(reason: impl Into<String>) -> Self {
        Self::new(ProblemKind::Failed, reason)
    }

    pub fn unknown_order(harness: &str) -> Self {
        Self::uncountable(format!(
            "{harness} read the clock in an order that pmcount does not know"
        ))
    }

    pub fn with_output(mut self, output: &str) -> Self {
        let lines = Vec::from_iter(output.lines().filter(|it| !it.trim().is_empty()));
        let shown = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
        self.output = shown.iter().map(|&it| it.to_owned()).collect();
        self
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self::failure(format!("{error:#}"))
    }
}
