//! The events that have a fixed name: the kernel's generic ones, and this crate's own.

use super::{Quantity, Source, Subtrahend};

/// `enum perf_hw_id`; the discriminant is the config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Hardware {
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
pub(super) enum Software {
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

/// Every name and alias. A source's first name is its canonical one.
#[rustfmt::skip]
pub(super) const NAMES: &[(&str, Source)] = &[
    ("instructions",             Source::Hardware(Hardware::Instructions)),
    ("cycles",                   Source::Hardware(Hardware::Cycles)),
    ("cpu-cycles",               Source::Hardware(Hardware::Cycles)),
    ("branches",                 Source::Hardware(Hardware::Branches)),
    ("branch-instructions",      Source::Hardware(Hardware::Branches)),
    ("branch-misses",            Source::Hardware(Hardware::BranchMisses)),
    ("cache-references",         Source::Hardware(Hardware::CacheReferences)),
    ("cache-misses",             Source::Hardware(Hardware::CacheMisses)),
    ("bus-cycles",               Source::Hardware(Hardware::BusCycles)),
    ("ref-cycles",               Source::Hardware(Hardware::RefCycles)),
    ("stalled-cycles-frontend",  Source::Hardware(Hardware::StalledCyclesFrontend)),
    ("idle-cycles-frontend",     Source::Hardware(Hardware::StalledCyclesFrontend)),
    ("stalled-cycles-backend",   Source::Hardware(Hardware::StalledCyclesBackend)),
    ("idle-cycles-backend",      Source::Hardware(Hardware::StalledCyclesBackend)),
    ("task-clock",               Source::Software(Software::TaskClock)),
    ("cpu-clock",                Source::Software(Software::CpuClock)),
    ("page-faults",              Source::Software(Software::PageFaults)),
    ("faults",                   Source::Software(Software::PageFaults)),
    ("minor-faults",             Source::Software(Software::MinorFaults)),
    ("major-faults",             Source::Software(Software::MajorFaults)),
    ("alignment-faults",         Source::Software(Software::AlignmentFaults)),
    ("emulation-faults",         Source::Software(Software::EmulationFaults)),
    ("context-switches",         Source::Software(Software::ContextSwitches)),
    ("cs",                       Source::Software(Software::ContextSwitches)),
    ("cpu-migrations",           Source::Software(Software::CpuMigrations)),
    ("migrations",               Source::Software(Software::CpuMigrations)),
    ("cgroup-switches",          Source::Software(Software::CgroupSwitches)),
    ("dummy",                    Source::Software(Software::Dummy)),
    ("bpf-output",               Source::Software(Software::BpfOutput)),
    ("instructions-minus-irqs",  Source::InstructionsMinus(Subtrahend::Irqs)),
    ("instructions-minus-r0420", Source::InstructionsMinus(Subtrahend::R0420)),
    ("instructions-translated",  Source::Translated(Quantity::Instructions)),
    ("branches-translated",      Source::Translated(Quantity::Branches)),
    ("instructions-stepped",     Source::InstructionsStepped),
    ("wall-time",                Source::WallTime),
    ("duration_time",            Source::WallTime),
];

pub(super) fn find(name: &str) -> Option<Source> {
    let entry = NAMES
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name));
    entry.map(|&(_, source)| source)
}

/// Cache and raw events have no entry; their names are put together from their parts.
pub(super) fn canonical_name(source: Source) -> &'static str {
    let entry = NAMES.iter().find(|&&(_, known)| known == source);
    entry.map_or("unnamed", |&(name, _)| name)
}
