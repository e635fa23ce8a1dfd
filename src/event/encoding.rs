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

/// The fields of `perf_event_attr` that choose an event. The flags are the levels that are
/// counted, so each is the opposite of an `exclude_*` bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Encoding {
    pub pmu_type: u32,
    pub config: u64,
    pub config1: u64,
    pub config2: u64,
    pub user: bool,
    pub kernel: bool,
    pub hypervisor: bool,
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
        matches!(self.pmu_type, TYPE_HARDWARE | TYPE_HW_CACHE | TYPE_RAW)
    }

    /// Whether the two are equal apart from their levels.
    pub const fn counts_same_as(self, other: Self) -> bool {
        self.pmu_type == other.pmu_type
            && self.config == other.config
            && self.config1 == other.config1
            && self.config2 == other.config2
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
            pmu_type,
            config,
            config1: 0,
            config2: 0,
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
