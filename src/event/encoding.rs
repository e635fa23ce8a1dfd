//! What has to be opened in order to count an event.

use super::generic::Hardware;
use super::{Event, Levels, Source};

// `enum perf_type_id`, spelled out because events also exist where the kernel bindings do not.
const TYPE_HARDWARE: u32 = 0;
const TYPE_SOFTWARE: u32 = 1;
const TYPE_HW_CACHE: u32 = 3;
const TYPE_RAW: u32 = 4;

/// Where an event's count comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Recipe {
    /// One kernel event.
    Kernel(Encoding),
    /// One kernel event for each type of core of a hybrid CPU that knows the name.
    #[allow(dead_code)]
    PerCore(&'static [Encoding]),
    /// User-mode instructions, less an event whose code depends on the CPU.
    InstructionsMinus(Subtrahend),
    /// Single-stepping.
    Stepped,
    /// The monotonic clock.
    WallTime,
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
#[allow(dead_code)]
pub(crate) enum Pmu {
    /// The kernel's software events.
    Software,
    /// The CPU's own, with no type of core named.
    AnyCore,
    /// That of one type of core, whose number is the encoding's `pmu_type`.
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

    /// Whether the two count the same thing, whatever their levels and flags.
    pub fn counts_same_as(self, other: Self) -> bool {
        self.subject() == other.subject()
    }

    fn subject(self) -> (u32, [u64; 4]) {
        match self.generic_twin {
            Some(config) => (TYPE_HARDWARE, [config, 0, 0, 0]),
            None => (
                self.pmu_type,
                [self.config, self.config1, self.config2, self.config3],
            ),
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

impl Event {
    pub(crate) const fn recipe(self) -> Recipe {
        let (pmu_type, config) = match self.source {
            Source::Hardware(event) => (TYPE_HARDWARE, event as u64),
            Source::Software(event) => (TYPE_SOFTWARE, event as u64),
            Source::Cache(event) => (TYPE_HW_CACHE, event.config()),
            Source::Raw(config) => (TYPE_RAW, config),
            Source::InstructionsMinus(subtrahend) => return Recipe::InstructionsMinus(subtrahend),
            Source::InstructionsStepped => return Recipe::Stepped,
            Source::WallTime => return Recipe::WallTime,
        };
        Recipe::Kernel(Encoding::new(pmu_type, config, self.levels))
    }
}
