//! The direction in which two records of executions are combined.

/// Whether counts are added or taken off.
#[derive(Clone, Copy)]
pub(crate) enum Sign {
    Plus,
    Minus,
}

impl Sign {
    /// A number that has this effect in a wrapping addition.
    pub fn of(self, count: u64) -> u64 {
        match self {
            Self::Plus => count,
            Self::Minus => count.wrapping_neg(),
        }
    }
}
