//! Which types of core an event is opened on.

use super::placement::Placement;
use super::planned_event::{Cores, PlannedEvent};
use crate::counter::request::Target;
use crate::cpu::{self, CoreType, Cpu};
use crate::event::Pmu;
use crate::sys;

#[derive(Debug)]
pub(crate) struct Topology {
    /// The types that the target can run on. Empty if the CPU has only one.
    pub types: Vec<CoreType>,
    /// Whether the target can move from one type to another.
    pub migrates: bool,
}

impl Topology {
    pub fn detect(cpu: &Cpu, target: Target) -> Self {
        let mut types = cpu::live_core_types();
        if types.len() == 1 && !cpu.is_hybrid {
            types.clear();
        }
        types.truncate(u32::BITS as usize);
        // `cpuid` still says hybrid when the E cores are off, and in a guest. So it decides only
        // where sysfs shows no core PMU at all.
        let mut migrates = match types.len() {
            0 => cpu.is_hybrid && !cpu::has_common_pmu(),
            live => live > 1,
        };
        if let Target::Cpu(number) = target {
            types.retain(|core| core.cpus.contains(&number));
            migrates = false;
        }
        Self { types, migrates }
    }

    /// Keeps only the first type that the thread may run on, or else the one with PMU number `named`.
    pub fn narrow(&mut self, named: Option<u32>) -> Option<&CoreType> {
        let allowed = sys::allowed_cpus().ok()?;
        let suits = |core: &CoreType| {
            !core.cpus.is_disjoint(&allowed) && named.is_none_or(|named| named == core.pmu_type)
        };
        let chosen = self.types.iter().position(suits)?;
        self.types = vec![self.types.swap_remove(chosen)];
        self.migrates = false;
        self.types.first()
    }

    pub fn types_in(&self, cores: Cores) -> impl Iterator<Item = &CoreType> {
        (0..)
            .zip(&self.types)
            .filter(move |(at, _)| cores.0 >> at & 1 == 1)
            .map(|(_, core)| core)
    }

    /// The types in `cores`, or a single `None` if the kernel picks the PMU.
    pub fn each_in(&self, cores: Cores) -> impl Iterator<Item = Option<&CoreType>> {
        let unspecified = (cores == Cores::UNSPECIFIED).then_some(None);
        unspecified
            .into_iter()
            .chain(self.types_in(cores).map(Some))
    }

    pub fn select(&self, mut keep: impl FnMut(&CoreType) -> bool) -> Cores {
        let kept = (0..).zip(&self.types).filter(|(_, core)| keep(core));
        Cores(kept.map(|(at, _)| 1 << at).sum())
    }

    /// Whether events that are opened on `cores` follow the target wherever it goes.
    pub fn is_covered_by(&self, cores: Cores) -> bool {
        !self.migrates || (cores != Cores::UNSPECIFIED && cores == self.select(|_| true))
    }

    /// Fills in the types of core that can count `planned`. A raw code means something else on
    /// each, so it goes to the first alone.
    pub fn place(&self, planned: PlannedEvent) -> PlannedEvent {
        let opens = |encoding| Placement::THIS_THREAD.opens(encoding);
        let cores = self.select(|core| {
            let is_meant = match planned.counted.pmu {
                Pmu::Software | Pmu::Other => false,
                Pmu::AnyCore => planned.counted.is_generic() || Some(core) == self.types.first(),
                Pmu::Core => planned.encoding_for(core).is_some(),
            };
            is_meant && planned.on(Some(core)).encodings().all(opens)
        });
        PlannedEvent { cores, ..planned }
    }
}
