//! What an event counts, and the table of fixed names: the kernel's generic ones and this crate's.

use std::fmt;

use super::cache::CacheEvent;
use super::encoding::{Encoding, Pmu, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_RAW, TYPE_SOFTWARE};
use super::generic::{Hardware, Software};
use super::lacking::Lacking;
use super::levels::Scope;
use super::named::Named;
use super::recipe::{Instrument, Recipe, Resource, Subtrahend};
use crate::sys::Interner;
use crate::translate::weights::Quantity;

/// An event apart from its privilege levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Hardware(Hardware),
    Software(Software),
    Cache(CacheEvent),
    Raw(u64),
    Named(&'static Named),
    Lacking(Lacking),
    InstructionsMinus(Subtrahend),
    InstructionsStepped,
    Translated(Quantity),
    WallTime,
    Usage(Resource),
}

#[rustfmt::skip]
const NAMES: &[(&str, Source)] = &[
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
    ("instructions-stepped",     Source::InstructionsStepped),
    ("wall-time",                Source::WallTime),
    ("duration_time",            Source::WallTime),
    ("user_time",                Source::Usage(Resource::UserTime)),
    ("system_time",              Source::Usage(Resource::SystemTime)),
    ("peak-memory",              Source::Usage(Resource::PeakMemory)),
];

/// Every name and alias. A source's first name is its canonical one.
pub(crate) fn names() -> impl Iterator<Item = (&'static str, Source)> {
    let translated = (Quantity::ALL.iter()).map(|&it| (it.event_name(), Source::Translated(it)));
    NAMES.iter().copied().chain(translated)
}

pub(super) fn find(name: &str) -> Option<Source> {
    names().find_map(|(known, source)| known.eq_ignore_ascii_case(name).then_some(source))
}

/// Cache and raw events have no entry; their names are put together from their parts.
pub(crate) fn canonical_name(source: Source) -> &'static str {
    let entry = names().find(|&(_, known)| known == source);
    entry.map_or("unnamed", |(name, _)| name)
}

impl Source {
    pub const fn scope(self) -> Scope {
        match self {
            Self::Hardware(_) | Self::Cache(_) | Self::Raw(_) => Scope::AnyLevel,
            Self::Software(event) => Software::scope_of(event as u64),
            Self::Named(named) => named.scope,
            Self::Lacking(lacking) => lacking.scope(),
            Self::InstructionsMinus(_) | Self::InstructionsStepped | Self::Translated(_) => {
                Scope::UserOnly
            }
            Self::Usage(Resource::PeakMemory) => Scope::Memory,
            Self::WallTime | Self::Usage(_) => Scope::Clock,
        }
    }

    /// In user mode and with no flags.
    pub fn recipe(self) -> Recipe {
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
            Self::Usage(resource) => return Recipe::Usage(resource),
        };
        Recipe::Kernel(Encoding::new(pmu_type, config))
    }

    /// `None` for this crate's own events, and those that the machine lacks.
    pub fn encodings(self) -> Option<Vec<Encoding>> {
        match self.recipe() {
            Recipe::Kernel(encoding) => Some(vec![encoding]),
            Recipe::PerCore(encodings) | Recipe::Sum(encodings) => Some(encodings.to_vec()),
            _ => None,
        }
    }

    pub fn pmu(self) -> Option<Pmu> {
        Some(self.encodings()?[0].pmu)
    }
}

impl Named {
    pub fn intern(self) -> Source {
        static NAMED: Interner<Named> = Interner::new();
        Source::Named(NAMED.intern(self))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Cache(event) => event.fmt(f),
            Self::Raw(config) => write!(f, "r{config:04x}"),
            Self::Named(named) => f.write_str(&named.spelling),
            Self::Lacking(lacking) => f.write_str(lacking.spelling()),
            fixed => f.write_str(canonical_name(fixed)),
        }
    }
}
