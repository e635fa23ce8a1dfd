//! Where each event is in a reading, and what can be said of its counts.

use crate::counter::count::{Count, Fallback, ReadPath};
use crate::counter::instrumented::Engine;
use crate::counter::plan::{CountSource, Plan};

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
    pub(super) fn of(source: CountSource, plan: &Plan, hardware_path: ReadPath) -> Self {
        let (path, position, correctable) = match source {
            CountSource::Absent | CountSource::Sum(..) => (ReadPath::Absent, 0, false),
            CountSource::Clock => (ReadPath::Clock, plan.kernel_events.len(), false),
            CountSource::Instrumented(quantity) => {
                let path = plan.engine.map_or(ReadPath::Absent, Engine::path);
                (path, quantity as usize, true)
            }
            CountSource::Kernel(at) => {
                let path = match plan.kernel_events[at].is_hardware() {
                    true => hardware_path,
                    false => ReadPath::Syscall(Fallback::SoftwareEvent),
                };
                (path, at, plan.kernel_events[at].constant().is_some())
            }
        };
        Self {
            path,
            position,
            on_pmu: matches!(source, CountSource::Kernel(at) if plan.kernel_events[at].is_hardware()),
            correctable,
            only_in_regions: matches!(source, CountSource::Instrumented(_)),
        }
    }

    /// Whether it can stop counting, as a clock cannot.
    pub fn is_interruptible(&self) -> bool {
        self.on_pmu || self.only_in_regions
    }

    pub fn correction(&self, overhead: Count) -> u64 {
        overhead.value().filter(|_| self.correctable).unwrap_or(0)
    }
}
