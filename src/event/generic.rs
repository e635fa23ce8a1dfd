//! The kernel's generic hardware and software events.

use super::levels::Scope;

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
