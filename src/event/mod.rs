//! Events: their names in perf's spelling, and what the kernel is asked for.

mod cache;
mod constants;
mod encoding;
mod error;
mod generic;
mod levels;
mod list;
mod nearest;
mod parse;
#[cfg(test)]
mod tests;

use std::fmt;

#[allow(unused_imports)]
pub(crate) use encoding::{Encoding, Flags, Pmu, Recipe, Subtrahend};
pub use list::IntoEvents;
#[allow(unused_imports)]
pub(crate) use list::{collect, collect_grouped};

use cache::CacheEvent;
use generic::{Hardware, Software};
use levels::Levels;

/// The most events that one list may hold.
pub(crate) const MAX_EVENTS: usize = 1024;

/// The longest name, modifiers included, in bytes.
const MAX_NAME_BYTES: usize = 256;

/// Something to count, and the privilege levels to count it at.
///
/// Use a constant, or parse a name as `perf stat -e` spells it. A name with no modifier counts
/// user mode only, apart from clocks and the events that exist only in kernel mode. `Display`
/// gives the canonical name, which parses back to the same event.
///
/// ```
/// use pmcount::Event;
///
/// assert_eq!("instructions".parse::<Event>()?, Event::INSTRUCTIONS);
/// assert_eq!("0x1cb".parse::<Event>()?, Event::raw(0x01cb));
///
/// let event: Event = " CPU-Cycles:ku ".parse()?;
/// assert_eq!(event.to_string(), "cycles:uk");
/// # Ok::<(), pmcount::Error>(())
/// ```
///
/// | Kind | Examples |
/// |---|---|
/// | Hardware | `instructions`, `cycles`, `branch-misses` |
/// | Software | `page-faults`, `context-switches`, `task-clock` |
/// | Cache | `L1-dcache-loads`, `LLC-load-misses`, `dTLB-store-misses` |
/// | Raw | `r01cb`, `0x53a2d6` |
/// | This crate's | `instructions-minus-irqs:u`, `instructions-minus-r0420:u`, `instructions-stepped:u`, `wall-time` |
///
/// The modifiers are `:u` (user), `:k` (kernel) and `:h` (hypervisor), in any combination. A name
/// may be 256 bytes long. Parsing does not look at the machine: whether it has the event shows
/// when a counter is opened.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Event {
    source: Source,
    levels: Levels,
}

/// What the counts of an [`Event`] are measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unit {
    /// Occurrences: instructions, cycles, misses, faults.
    Count,
    /// Nanoseconds, for the clocks.
    Nanoseconds,
}

/// An event apart from its privilege levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Source {
    Hardware(Hardware),
    Software(Software),
    Cache(CacheEvent),
    Raw(u64),
    InstructionsMinus(Subtrahend),
    InstructionsStepped,
    WallTime,
}

/// How a source responds to privilege levels.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    AnyLevel,
    /// Raised by the kernel for user or kernel code, never for a hypervisor.
    UserOrKernel,
    UserOnly,
    KernelOnly,
    /// Runs whatever the level.
    Clock,
}

impl Event {
    /// The CPU-specific event with this code, in user mode. On x86 the code is
    /// `umask << 8 | event`.
    ///
    /// The kernel does not check a raw code: a wrong one counts nothing, or something else.
    ///
    /// ```
    /// assert_eq!(pmcount::Event::raw(0x01cb).to_string(), "r01cb:u");
    /// ```
    pub const fn raw(config: u64) -> Self {
        Self::unmodified(Source::Raw(config))
    }

    /// What this event's counts are measured in.
    pub const fn unit(self) -> Unit {
        match self.source.scope() {
            Scope::Clock => Unit::Nanoseconds,
            _ => Unit::Count,
        }
    }

    /// Whether the event can be counted with `:u`.
    pub(crate) fn has_user_mode(self) -> bool {
        self.source.scope() != Scope::KernelOnly
    }

    /// This event at the privilege levels of `other`, for comparing the two.
    pub(crate) fn at_levels_of(self, other: Self) -> Self {
        Self {
            levels: other.levels,
            ..self
        }
    }

    /// The letters of the privilege levels.
    pub(crate) fn modifiers(self) -> impl fmt::Display {
        self.levels
    }

    const fn unmodified(source: Source) -> Self {
        // Clocks ask for user mode so that they open without privilege; they run in both modes.
        let levels = match source.scope() {
            Scope::KernelOnly => Levels::ALL,
            _ => Levels::USER,
        };
        Self { source, levels }
    }
}

impl Source {
    const fn scope(self) -> Scope {
        use Software::{CgroupSwitches, ContextSwitches, CpuClock, CpuMigrations, TaskClock};
        match self {
            Self::Hardware(_) | Self::Cache(_) | Self::Raw(_) => Scope::AnyLevel,
            Self::Software(CpuClock | TaskClock) | Self::WallTime => Scope::Clock,
            Self::Software(ContextSwitches | CpuMigrations | CgroupSwitches) => Scope::KernelOnly,
            Self::Software(_) => Scope::UserOrKernel,
            Self::InstructionsMinus(_) | Self::InstructionsStepped => Scope::UserOnly,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Cache(event) => event.fmt(f),
            Self::Raw(config) => write!(f, "r{config:04x}"),
            named => f.write_str(generic::canonical_name(named)),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.source.scope() {
            Scope::KernelOnly | Scope::Clock => self.source.to_string(),
            _ => format!("{}:{}", self.source, self.levels),
        };
        f.pad(&name)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event({self})")
    }
}
