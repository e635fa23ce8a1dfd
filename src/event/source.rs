//! What an event counts, what has to be opened or run to count it, and the table of fixed names.

use std::fmt;

use super::cache::CacheEvent;
use super::encoding::Scope;
use super::encoding::{
    Encoding, Hardware, Pmu, Software, TYPE_HARDWARE, TYPE_HW_CACHE, TYPE_RAW, TYPE_SOFTWARE,
};
use super::lacking::Lacking;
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

/// Each source with its names, of which the first is canonical, and its line in `pmcount list`.
#[rustfmt::skip]
const NAMES: &[(Source, &[&str], &str)] = &[
    (Source::Hardware(Hardware::Instructions), &["instructions"], "Retired instructions"),
    (Source::Hardware(Hardware::Cycles), &["cycles", "cpu-cycles"], "Core cycles"),
    (Source::Hardware(Hardware::Branches), &["branches", "branch-instructions"], "Retired branches"),
    (Source::Hardware(Hardware::BranchMisses), &["branch-misses"], "Mispredicted branches"),
    (Source::Hardware(Hardware::CacheReferences), &["cache-references"], "Accesses to a cache that depends on the CPU"),
    (Source::Hardware(Hardware::CacheMisses), &["cache-misses"], "Misses among the cache references"),
    (Source::Hardware(Hardware::BusCycles), &["bus-cycles"], "Cycles of the bus clock"),
    (Source::Hardware(Hardware::RefCycles), &["ref-cycles"], "Cycles at a fixed frequency"),
    (Source::Hardware(Hardware::StalledCyclesFrontend), &["stalled-cycles-frontend", "idle-cycles-frontend"], "Cycles stalled on fetching and decoding"),
    (Source::Hardware(Hardware::StalledCyclesBackend), &["stalled-cycles-backend", "idle-cycles-backend"], "Cycles stalled on execution or memory"),
    (Source::Software(Software::TaskClock), &["task-clock"], "Nanoseconds on a CPU"),
    (Source::Software(Software::CpuClock), &["cpu-clock"], "Nanoseconds of the CPU's timer"),
    (Source::Software(Software::PageFaults), &["page-faults", "faults"], "Page faults of every kind"),
    (Source::Software(Software::MinorFaults), &["minor-faults"], "Page faults served without I/O"),
    (Source::Software(Software::MajorFaults), &["major-faults"], "Page faults that waited for I/O"),
    (Source::Software(Software::AlignmentFaults), &["alignment-faults"], "Unaligned accesses that the kernel fixed up"),
    (Source::Software(Software::EmulationFaults), &["emulation-faults"], "Instructions that the kernel emulated"),
    (Source::Software(Software::ContextSwitches), &["context-switches", "cs"], "Context switches"),
    (Source::Software(Software::CpuMigrations), &["cpu-migrations", "migrations"], "Moves to another CPU"),
    (Source::Software(Software::CgroupSwitches), &["cgroup-switches"], "Switches to another cgroup"),
    (Source::Software(Software::Dummy), &["dummy"], "Nothing"),
    (Source::Software(Software::BpfOutput), &["bpf-output"], "Nothing"),
    (Source::InstructionsMinus(Subtrahend::Irqs), &["instructions-minus-irqs"], "Instructions, less one for each interrupt"),
    (Source::InstructionsMinus(Subtrahend::R0420), &["instructions-minus-r0420"], "Instructions, less interrupts and faults (experimental)"),
    (Source::InstructionsStepped, &["instructions-stepped"], "A check on translation, at about 10 µs an instruction"),
    (Source::WallTime, &["wall-time", "duration_time"], "Nanoseconds of the monotonic clock"),
    (Source::Usage(Resource::UserTime), &["user_time"], "A command's nanoseconds in user mode"),
    (Source::Usage(Resource::SystemTime), &["system_time"], "A command's nanoseconds in kernel mode"),
    (Source::Usage(Resource::PeakMemory), &["peak-memory"], "The most bytes that one process of a command held"),
];

/// Every source that has a fixed name, with its description.
pub(crate) fn described() -> impl Iterator<Item = (Source, &'static str)> {
    let translated = (Quantity::ALL.iter()).map(|&it| (Source::Translated(it), it.description()));
    NAMES
        .iter()
        .map(|&(source, _, description)| (source, description))
        .chain(translated)
}

/// Every name and alias. A source's first name is its canonical one.
pub(crate) fn names() -> impl Iterator<Item = (&'static str, Source)> {
    let translated = (Quantity::ALL.iter()).map(|&it| (it.event_name(), Source::Translated(it)));
    let fixed = NAMES
        .iter()
        .flat_map(|&(source, names, _)| names.iter().map(move |it| (*it, source)));
    fixed.chain(translated)
}

pub(super) fn find(name: &str) -> Option<Source> {
    names().find_map(|(known, source)| known.eq_ignore_ascii_case(name).then_some(source))
}

/// Cache and raw events have no entry; their names are put together from their parts.
fn canonical_name(source: Source) -> &'static str {
    let entry = names().find(|&(_, known)| known == source);
    entry.map_or("unnamed", |(name, _)| name)
}

impl Source {
    pub const fn scope(self) -> Scope {
        match self {
            Self::Hardware(_) | Self::Cache(_) | Self::Raw(_) => Scope::AnyLevel,
            Self::Software(event) => Software::scope_of(event as u64),
            Self::Named(named) => named.scope,
            Self::Lacking(Lacking(name)) => name.scope,
            Self::InstructionsMinus(_) | Self::InstructionsStepped | Self::Translated(_) => {
                Scope::UserOnly
            }
            Self::Usage(Resource::PeakMemory) => Scope::Memory,
            Self::WallTime | Self::Usage(_) => Scope::Clock,
        }
    }

    /// How to count the source in user mode, with no flags.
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

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Cache(event) => event.fmt(f),
            Self::Raw(config) => write!(f, "r{config:04x}"),
            Self::Named(named) => f.write_str(&named.spelling),
            Self::Lacking(Lacking(name)) => f.write_str(&name.spelling),
            fixed => f.write_str(canonical_name(fixed)),
        }
    }
}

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
    /// The kernel's account of a command that has ended.
    Usage(Resource),
}

/// What the kernel reports of a process when it is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    UserTime,
    SystemTime,
    PeakMemory,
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

/// What is taken off the instruction count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subtrahend {
    /// Hardware interrupts.
    Irqs,
    /// Zen's undocumented event 0x0420, which seems to count interrupts and exceptions.
    R0420,
}

/// An event whose meaning was looked up on this machine, in sysfs or in libpfm4.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Named {
    /// The canonical name, without modifiers.
    pub spelling: String,
    /// An encoding for each PMU that counts the event. The `Event` fills in their levels and flags.
    pub encodings: Vec<Encoding>,
    pub scope: Scope,
    pub given_name: Option<String>,
    pub scale: Scale,
}

/// What sysfs says that one count is worth.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scale {
    /// The factor, kept as bits because `f64` is not `Eq`.
    pub factor_bits: u64,
    pub unit: Option<String>,
}

impl Scale {
    pub const NONE: Self = Self {
        factor_bits: 1_f64.to_bits(),
        unit: None,
    };
}

impl Named {
    /// An event with no scale and no `name=` term. `encodings` must not be empty.
    pub fn new(spelling: String, encodings: Vec<Encoding>) -> Self {
        Self {
            spelling,
            scope: encodings[0].scope(),
            encodings,
            given_name: None,
            scale: Scale::NONE,
        }
    }

    pub fn intern(self) -> Source {
        static NAMED: Interner<Named> = Interner::new();
        Source::Named(NAMED.intern(self))
    }
}
