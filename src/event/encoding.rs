//! One event as the kernel is asked for it, and the kernel's generic hardware and software events.

use crate::cpu::CoreType;
use crate::sys::Modifiers;

// `enum perf_type_id`, spelled out because events also exist where the kernel bindings do not.
pub(super) const TYPE_HARDWARE: u32 = 0;
pub(super) const TYPE_SOFTWARE: u32 = 1;
pub(super) const TYPE_TRACEPOINT: u32 = 2;
pub(super) const TYPE_HW_CACHE: u32 = 3;
pub(super) const TYPE_RAW: u32 = 4;
pub(super) const TYPE_BREAKPOINT: u32 = 5;

/// Which kind of PMU counts an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pmu {
    /// The kernel's software events.
    Software,
    /// The CPU's own PMU, with no type of core named.
    AnyCore,
    /// The PMU of one type of core. Its number is the encoding's [`pmu_number`](Encoding::pmu_number).
    Core,
    /// `msr`, `power`, an uncore PMU, tracepoints and the like.
    Other,
}

/// The fields of `perf_event_attr` that choose an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Encoding {
    pub pmu: Pmu,
    pub pmu_type: u32,
    /// `config` to `config3`.
    pub config: [u64; 4],
    pub modifiers: Modifiers,
    /// The config of the generic hardware event that sysfs says this one is.
    pub generic_twin: Option<u64>,
}

impl Encoding {
    pub const INSTRUCTIONS: Self = Self::generic(Hardware::Instructions);
    pub const BRANCHES: Self = Self::generic(Hardware::Branches);
    pub const CYCLES: Self = Self::generic(Hardware::Cycles);

    /// A raw code in user mode.
    pub const fn raw(config: u64) -> Self {
        Self::new(TYPE_RAW, config)
    }

    /// Whether it has any of these modifiers.
    pub const fn has(self, modifiers: Modifiers) -> bool {
        self.modifiers.has(modifiers)
    }

    /// Whether it needs a register of the CPU's PMU.
    pub const fn is_hardware(self) -> bool {
        matches!(self.pmu, Pmu::AnyCore | Pmu::Core)
    }

    /// Whether it needs a debug register. Its words are then the access, the address and the length.
    pub const fn is_breakpoint(self) -> bool {
        self.pmu_type == TYPE_BREAKPOINT
    }

    /// Whether it is one of the kernel's hardware or cache events, which mean the same on any core.
    pub const fn is_generic(self) -> bool {
        matches!(self.pmu_type, TYPE_HARDWARE | TYPE_HW_CACHE)
    }

    /// The number of the PMU that is asked. A generic event has it in the top half of its config.
    pub const fn pmu_number(self) -> u32 {
        match self.pmu {
            Pmu::Core if self.is_generic() => (self.config[0] >> 32) as u32,
            _ => self.pmu_type,
        }
    }

    /// This generic event, counted on one type of core alone.
    pub(super) fn confined_to(self, pmu_type: u32) -> Self {
        Self {
            pmu: Pmu::Core,
            generic_twin: (self.pmu_type == TYPE_HARDWARE).then_some(self.config[0]),
            ..self.on_core(pmu_type)
        }
    }

    /// The request for this event to the core PMU with number `pmu_type`.
    pub const fn on_core(self, pmu_type: u32) -> Self {
        match self.pmu {
            Pmu::AnyCore if self.is_generic() => Self {
                config: [self.config[0] | (pmu_type as u64) << 32, 0, 0, 0],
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
            config: [config, 0, 0, 0],
            generic_twin: Some(generic.config[0]),
            ..self
        };
        core.is_arm().then_some(named)
    }

    /// Whether the two count the same thing, whatever their levels and flags.
    pub fn counts_same_as(self, other: Self) -> bool {
        self.subject() == other.subject()
    }

    fn subject(self) -> (u32, [u64; 4]) {
        match self.generic_twin {
            Some(config) => (TYPE_HARDWARE, [config, 0, 0, 0]),
            None => (self.pmu_type, self.config),
        }
    }

    pub(super) const fn on(pmu: Pmu, pmu_type: u32, config: [u64; 4]) -> Self {
        Self {
            pmu,
            config,
            ..Self::new(pmu_type, 0)
        }
    }

    /// Decided by the numbers, so `software/config=3/` gets the same scope as `context-switches`.
    pub(super) fn scope(self) -> Scope {
        match self.pmu {
            Pmu::AnyCore | Pmu::Core => Scope::AnyLevel,
            Pmu::Other => Scope::Unfiltered,
            Pmu::Software => Software::scope_of(self.config[0]),
        }
    }

    const fn generic(event: Hardware) -> Self {
        Self::new(TYPE_HARDWARE, event as u64)
    }

    /// Makes an encoding for user mode, with no flags.
    pub(super) const fn new(pmu_type: u32, config: u64) -> Self {
        Self {
            pmu: match pmu_type {
                TYPE_SOFTWARE => Pmu::Software,
                _ => Pmu::AnyCore,
            },
            pmu_type,
            config: [config, 0, 0, 0],
            modifiers: Modifiers::USER,
            generic_twin: None,
        }
    }
}

/// `enum perf_hw_id`; the discriminant is the config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Hardware {
    Cycles = 0,
    Instructions = 1,
    CacheReferences = 2,
    CacheMisses = 3,
    Branches = 4,
    BranchMisses = 5,
    BusCycles = 6,
    StalledCyclesFrontend = 7,
    StalledCyclesBackend = 8,
    RefCycles = 9,
}

/// `enum perf_sw_ids`; the discriminant is the config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Software {
    CpuClock = 0,
    TaskClock = 1,
    PageFaults = 2,
    ContextSwitches = 3,
    CpuMigrations = 4,
    MinorFaults = 5,
    MajorFaults = 6,
    AlignmentFaults = 7,
    EmulationFaults = 8,
    Dummy = 9,
    BpfOutput = 10,
    CgroupSwitches = 11,
}

impl Software {
    /// How the software event with this config responds to privilege levels.
    pub const fn scope_of(config: u64) -> Scope {
        if config == Self::CpuClock as u64 || config == Self::TaskClock as u64 {
            Scope::Clock
        } else if config == Self::ContextSwitches as u64
            || config == Self::CpuMigrations as u64
            || config == Self::CgroupSwitches as u64
        {
            Scope::KernelOnly
        } else {
            Scope::UserOrKernel
        }
    }
}

/// How a source responds to privilege levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    AnyLevel,
    /// Raised by the kernel for user or kernel code, never for a hypervisor.
    UserOrKernel,
    UserOnly,
    KernelOnly,
    /// Runs whatever the level.
    Clock,
    /// The event's PMU refuses to leave any level out.
    Unfiltered,
    /// A size, which has no level.
    Memory,
}

impl Scope {
    /// Whether the levels are the user's to choose, and so part of the name.
    pub const fn has_levels(self) -> bool {
        !matches!(
            self,
            Self::KernelOnly | Self::Clock | Self::Unfiltered | Self::Memory
        )
    }
}
