//! An event as the kernel will be asked for it, and the types of core that count it.

use crate::cpu::CoreType;
use crate::event::{Braces, Encoding, Event};
use crate::sys::Constant;
use crate::sys::Modifiers;

/// A set of types of core, with a bit for each in the topology. If it is empty, the kernel picks
/// the PMU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cores(pub(super) u32);

impl Cores {
    pub const UNSPECIFIED: Self = Self(0);

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// One figure that the kernel keeps: an event, or the difference of two.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PlannedEvent {
    pub event: Event,
    pub counted: Encoding,
    pub subtracted: Option<Encoding>,
    /// If the name means a different code on each type of core, those codes.
    pub by_core: &'static [Encoding],
    /// The types of core that can count it.
    pub cores: Cores,
    /// The number of the PMU, in a copy for one type of core.
    pub core_pmu: Option<u32>,
    /// The `{...}` that it was written in.
    pub braces: Option<Braces>,
}

impl PlannedEvent {
    pub const fn plain(event: Event, counted: Encoding) -> Self {
        Self {
            event,
            counted,
            subtracted: None,
            by_core: &[],
            cores: Cores::UNSPECIFIED,
            core_pmu: None,
            braces: None,
        }
    }

    pub fn is_hardware(&self) -> bool {
        self.counted.is_hardware()
    }

    /// What it counts, if the same code always gives the same count.
    pub fn constant(&self) -> Option<Constant> {
        if !self.counted.has(Modifiers::USER) || self.counted.has(Modifiers::KERNEL) {
            None
        } else if self.counted.counts_same_as(Encoding::INSTRUCTIONS) {
            Some(Constant::Instructions)
        } else {
            self.counted
                .counts_same_as(Encoding::BRANCHES)
                .then_some(Constant::Branches)
        }
    }

    pub fn keeps_its_registers(&self) -> bool {
        self.counted.has(Modifiers::OF_LEADER)
    }

    /// The copy for one type of core, if one is chosen.
    pub fn on(&self, core: Option<&CoreType>) -> Self {
        let Some(core) = core else { return *self };
        let counted = (self.encoding_for(core)).or_else(|| self.counted.on_arm_core(core));
        Self {
            counted: counted.unwrap_or(self.counted),
            core_pmu: Some(core.pmu_type),
            ..*self
        }
    }

    pub fn encoding_for(&self, core: &CoreType) -> Option<Encoding> {
        (self.encodings_by_core()).find(|it| it.pmu_number() == core.pmu_type)
    }

    pub fn encodings_by_core(&self) -> impl Iterator<Item = Encoding> {
        self.by_core.iter().copied().chain([self.counted])
    }

    /// What the kernel is asked for.
    pub fn encodings(&self) -> impl Iterator<Item = Encoding> {
        let placed =
            |encoding: Encoding| self.core_pmu.map_or(encoding, |pmu| encoding.on_core(pmu));
        [self.counted]
            .into_iter()
            .chain(self.subtracted)
            .map(placed)
    }
}
