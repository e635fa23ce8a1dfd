//! Where and how a result was counted.

use std::collections::BTreeSet;

use crate::cpu;
use crate::event::{Event, Instrument};
use crate::host::steady::record::{AnyMeasure, Measures};
use crate::sys;

/// The fields are text as it is saved, so that the values of a later release survive loading.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(default, expecting = "the machine of a saved result")
)]
pub(crate) struct Machine {
    pub cpu: Option<String>,
    pub libc: Option<String>,
    pub target: Option<String>,
    pub engine: Option<String>,
    /// The CPU that a translated command was shown in place of the real one.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub fixed_cpu: Option<String>,
    /// How many environment variables a whole command was given. Its loader looks at each.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub variables: Option<usize>,
    pub applied: BTreeSet<String>,
    pub refused: BTreeSet<String>,
}

impl Machine {
    /// This machine, as it counted `events`.
    pub fn here(events: impl IntoIterator<Item = Event>, steadying: Measures) -> Self {
        let engine = match events.into_iter().find_map(Event::instrument) {
            Some(Instrument::Translation) => "translator",
            Some(Instrument::Stepping) => "stepper",
            None => "perf",
        };
        Self {
            cpu: cpu::cpu_model(),
            libc: sys::libc_name(),
            target: Some(env!("PMCOUNT_TARGET").to_owned()),
            engine: Some(engine.to_owned()),
            fixed_cpu: None,
            variables: None,
            applied: steadying.applied().map(str::to_owned).collect(),
            refused: steadying.refused().map(str::to_owned).collect(),
        }
    }

    /// Whether glibc was kept from choosing by the CPU.
    pub fn is_portable(&self) -> bool {
        self.applied.contains(AnyMeasure::Portable.name())
    }
}
