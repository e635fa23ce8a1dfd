//! What has to be opened in order to count an event.

use std::fmt;

use super::generic::Hardware;
use super::{Event, Lacking, Levels, Scope, Source, generic};
use crate::cpu::CoreType;
use crate::sys::Interner;

// `enum perf_type_id`, spelled out because events also exist where the kernel bindings do not.
const TYPE_HARDWARE: u32 = 0;
pub(super) const TYPE_SOFTWARE: u32 = 1;
const TYPE_HW_CACHE: u32 = 3;
const TYPE_RAW: u32 = 4;

/// Where an event's count comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Recipe {
    /// One kernel event.
    Kernel(Encoding),
    /// One kernel event for each type of core of a hybrid CPU that knows the name.
    PerCore(&'static [Encoding]),
    /// One kernel event on each of several like PMUs outside the cores, added up.
    Sum(&'static [Encoding]),
    /// Nothing: the name means nothing on this machine.
    Lacking(Lacking),
    /// User-mode instructions, less an event whose code depends on the CPU.
    InstructionsMinus(Subtrahend),
    /// One of the totals of an engine of this crate.
    Instrumented(Instrument, Quantity),
    /// The monotonic clock.
    WallTime,
}

/// A way to count with no PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Instrument {
    Stepping,
    Translation,
}

impl fmt::Display for Instrument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stepping => "single-stepping",
            Self::Translation => "translation",
        })
    }
}

/// What an [`Instrument`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Quantity {
    Instructions,
    Branches,
}

impl Quantity {
    pub const COUNT: usize = 2;
}

/// What is taken off the instruction count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subtrahend {
    /// Hardware interrupts.
    Irqs,
    /// Zen's undocumented event 0x0420, which seems to count interrupts and exceptions.
    R0420,
}

/// Which kind of PMU counts an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pmu {
    /// The kernel's software events.
    Software,
    /// The CPU's own, with no type of core named.
    AnyCore,
    /// That of one type of core, whose number is the encoding's [`pmu_number`](Encoding::pmu_number).
    Core,
    /// `msr`, `power`, an uncore PMU, tracepoints and the like.
    Other,
}

/// What the modifiers other than `u`, `k` and `h` ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Flags {
    pub exclude_guest: bool,
    pub exclude_host: bool,
    pub exclude_idle: bool,
    pub pinned: bool,
    pub exclusive: bool,
}

impl Flags {
    pub const NONE: Self = Self {
        exclude_guest: false,
        exclude_host: false,
        exclude_idle: false,
        pinned: false,
        exclusive: false,
    };
}

/// The fields of `perf_event_attr` that choose an event. The levels are those that are
/// counted, so each is the opposite of an `exclude_*` bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Encoding {
    pub pmu: Pmu,
    pub pmu_type: u32,
    pub config: u64,
    pub config1: u64,
    pub config2: u64,
    pub config3: u64,
    pub user: bool,
    pub kernel: bool,
    pub hypervisor: bool,
    pub flags: Flags,
    /// The config of the generic hardware event that sysfs says this one is.
    pub generic_twin: Option<u64>,
}

impl Encoding {
    pub const INSTRUCTIONS: Self = Self::generic(Hardware::Instructions);
    pub const BRANCHES: Self = Self::generic(Hardware::Branches);
    pub const CYCLES: Self = Self::generic(Hardware::Cycles);

    /// A raw code in user mode.
    pub const fn raw(config: u64) -> Self {
        Self::new(TYPE_RAW, config, Levels::USER)
    }

    /// Whether it needs a register of the CPU's PMU.
    pub const fn is_hardware(self) -> bool {
        matches!(self.pmu, Pmu::AnyCore | Pmu::Core)
    }

    /// Whether it is one of the kernel's hardware or cache events, which mean the same on any core.
    pub const fn is_generic(self) -> bool {
        matches!(self.pmu_type, TYPE_HARDWARE | TYPE_HW_CACHE)
    }

    /// The number of the PMU that is asked. A generic event has it in the top half of its config.
    pub const fn pmu_number(self) -> u32 {
        match self.pmu {
            Pmu::Core if self.is_generic() => (self.config >> 32) as u32,
            _ => self.pmu_type,
        }
    }

    /// This generic event, counted on one type of core alone.
    pub(super) fn confined_to(self, pmu_type: u32) -> Self {
        Self {
            pmu: Pmu::Core,
            generic_twin: (self.pmu_type == TYPE_HARDWARE).then_some(self.config),
            ..self.on_core(pmu_type)
        }
    }

    pub(super) const fn words(self) -> [u64; 4] {
        [self.config, self.config1, self.config2, self.config3]
    }

    /// The request for this event to the core PMU with number `pmu_type`.
    pub const fn on_core(self, pmu_type: u32) -> Self {
        match self.pmu {
            Pmu::AnyCore if self.is_generic() => Self {
                config: self.config | (pmu_type as u64) << 32,
                ..self
            },
            Pmu::AnyCore => Self { pmu_type, ..self },
            Pmu::Software | Pmu::Core | Pmu::Other => self,
        }
    }

    /// Arm's own code for instructions or cycles, on one of its PMUs. Kernels such as 6.1 cannot be
    /// asked for a generic event on a chosen PMU.
    pub fn on_arm_core(self, core: &CoreType) -> Option<Self> {
        let codes = [(Self::INSTRUCTIONS, 0x08), (Self::CYCLES, 0x11)];
        let (generic, config) = codes
            .into_iter()
            .find(|(generic, _)| self.is_generic() && self.counts_same_as(*generic))?;
        let named = Self {
            pmu: Pmu::Core,
            pmu_type: core.pmu_type,
            config,
            generic_twin: Some(generic.config),
            ..self
        };
        core.name.starts_with("armv").then_some(named)
    }

    /// Whether the two count the same thing, whatever their levels and flags.
    pub fn counts_same_as(self, other: Self) -> bool {
        self.subject() == other.subject()
    }

    fn subject(self) -> (u32, [u64; 4]) {
        match self.generic_twin {
            Some(config) => (TYPE_HARDWARE, [config, 0, 0, 0]),
            None => (self.pmu_type, self.words()),
        }
    }

    pub(super) const fn on(pmu: Pmu, pmu_type: u32, words: [u64; 4]) -> Self {
        let [config, config1, config2, config3] = words;
        Self {
            pmu,
            config1,
            config2,
            config3,
            ..Self::new(pmu_type, config, Levels::USER)
        }
    }

    /// `software/config=3/` is bound by the same rules as `context-switches`.
    pub(super) fn scope(self) -> Scope {
        let is_this =
            |source: &Source| matches!(source, Source::Software(it) if *it as u64 == self.config);
        match self.pmu {
            Pmu::AnyCore | Pmu::Core => Scope::AnyLevel,
            Pmu::Other => Scope::Unfiltered,
            Pmu::Software => {
                let known = generic::NAMES
                    .iter()
                    .map(|&(_, source)| source)
                    .find(is_this);
                known.map_or(Scope::UserOrKernel, Source::scope)
            }
        }
    }

    const fn generic(event: Hardware) -> Self {
        Self::new(TYPE_HARDWARE, event as u64, Levels::USER)
    }

    const fn new(pmu_type: u32, config: u64, levels: Levels) -> Self {
        let Levels {
            user,
            kernel,
            hypervisor,
        } = levels;
        Self {
            pmu: match pmu_type {
                TYPE_SOFTWARE => Pmu::Software,
                _ => Pmu::AnyCore,
            },
            pmu_type,
            config,
            config1: 0,
            config2: 0,
            config3: 0,
            flags: Flags::NONE,
            generic_twin: None,
            user,
            kernel,
            hypervisor,
        }
    }
}

impl Source {
    /// In user mode and with no flags.
    pub(super) fn recipe(self) -> Recipe {
        let (pmu_type, config) = match self {
            Self::Hardware(event) => (TYPE_HARDWARE, event as u64),
            Self::Software(event) => (TYPE_SOFTWARE, event as u64),
            Self::Cache(event) => (TYPE_HW_CACHE, event.config()),
            Self::Raw(config) => (TYPE_RAW, config),
            Self::Named(named) => match named.encodings.as_slice() {
                [one] => return Recipe::Kernel(*one),
                several if several[0].is_hardware() => return Recipe::PerCore(several),
                several => return Recipe::Sum(several),
            },
            Self::Lacking(lacking) => return Recipe::Lacking(lacking),
            Self::InstructionsMinus(subtrahend) => return Recipe::InstructionsMinus(subtrahend),
            Self::InstructionsStepped => {
                return Recipe::Instrumented(Instrument::Stepping, Quantity::Instructions);
            }
            Self::Translated(quantity) => {
                return Recipe::Instrumented(Instrument::Translation, quantity);
            }
            Self::WallTime => return Recipe::WallTime,
        };
        Recipe::Kernel(Encoding::new(pmu_type, config, Levels::USER))
    }

    /// `None` for this crate's own events, and those that the machine lacks.
    pub(super) fn encodings(self) -> Option<Vec<Encoding>> {
        match self.recipe() {
            Recipe::Kernel(encoding) => Some(vec![encoding]),
            Recipe::PerCore(encodings) | Recipe::Sum(encodings) => Some(encodings.to_vec()),
            _ => None,
        }
    }

    pub(super) fn pmu(self) -> Option<Pmu> {
        Some(self.encodings()?[0].pmu)
    }
}

impl Event {
    pub(crate) fn recipe(self) -> Recipe {
        static SEVERAL: Interner<Vec<Encoding>> = Interner::new();
        match self.source.recipe() {
            Recipe::Kernel(encoding) => Recipe::Kernel(self.modify(encoding)),
            Recipe::PerCore(_) => Recipe::PerCore(SEVERAL.intern(self.encodings())),
            Recipe::Sum(_) => Recipe::Sum(SEVERAL.intern(self.encodings())),
            own => own,
        }
    }

    pub(super) fn encodings(self) -> Vec<Encoding> {
        let plain = self.source.encodings().into_iter().flatten();
        plain.map(|encoding| self.modify(encoding)).collect()
    }

    fn modify(self, encoding: Encoding) -> Encoding {
        let Levels {
            user,
            kernel,
            hypervisor,
        } = self.levels;
        Encoding {
            user,
            kernel,
            hypervisor,
            flags: self.flags,
            ..encoding
        }
    }
}
