//! Where each event is in a reading, and what can be said of its counts.

use crate::counter::count::{Count, ReadPath};

/// How one event is found in a reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Column {
    pub path: ReadPath,
    /// Its place among the values.
    pub position: usize,
    pub on_pmu: bool,
    /// Whether the reader always adds the same to it, so that this can be taken off.
    pub correctable: bool,
    /// Whether it is counted only while an engine is activated.
    pub only_in_regions: bool,
}

impl Column {
    pub(super) const ABSENT: Self = Self {
        path: ReadPath::Absent,
        position: 0,
        on_pmu: false,
        correctable: false,
        only_in_regions: false,
    };

    /// Whether it can stop counting, as a clock cannot.
    pub fn is_interruptible(&self) -> bool {
        self.on_pmu || self.only_in_regions
    }

    pub fn correction(&self, overhead: Count) -> u64 {
        overhead.value().filter(|_| self.correctable).unwrap_or(0)
    }
}
