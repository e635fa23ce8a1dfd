//! Events: their names in perf's spelling, and what the kernel is asked for.

mod cache;
#[cfg(feature = "cli")]
pub(crate) mod catalogue;
mod constants;
mod encoding;
mod error;
mod generic;
mod lacking;
mod list;
mod modifiers;
mod named;
mod nearest;
mod parse;
mod syntax;
mod sysfs;
#[cfg(test)]
mod sysfs_tests;
mod terms;
#[cfg(test)]
mod tests;
mod vendor;

use std::fmt;

pub(crate) use encoding::{Encoding, Flags, Instrument, Pmu, Quantity, Recipe, Subtrahend};
pub use list::IntoEvents;
#[allow(unused_imports)]
pub(crate) use list::{collect, collect_grouped};
pub(crate) use syntax::Braces;

use cache::CacheEvent;
use generic::{Hardware, Software};
use lacking::Lacking;
use modifiers::Levels;
use named::Named;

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
/// | A PMU's, from sysfs | `cpu/event=0x3c,umask=1/`, `msr/tsc/`, `mem-loads` |
/// | A vendor's, with the `libpfm` feature | `CYCLES_NO_RETIRE.NOT_COMPLETE_MISSING_LOAD` |
/// | This crate's | `instructions-minus-irqs:u`, `instructions-minus-r0420:u`, `instructions-translated:u`, `branches-translated:u`, `instructions-stepped:u`, `wall-time` |
///
/// The modifiers are `u` (user), `k` (kernel), `h` (hypervisor), `G` (guest), `H` (host), `I` (not
/// idle), `D` (pinned), `e` (exclusive) and `W` (weak group). A name may be 256 bytes long. Only a
/// PMU's or a vendor's name is looked up on this machine as it is parsed, and each distinct one is
/// kept until the process ends. Such a name does not parse where the machine lacks it, so pass it to
/// [`Builder::optional`](crate::Builder::optional) as a string. Whether an event can be counted
/// shows when a counter is opened.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Event {
    source: Source,
    levels: Levels,
    flags: Flags,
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
    Named(&'static Named),
    Lacking(Lacking),
    InstructionsMinus(Subtrahend),
    InstructionsStepped,
    Translated(Quantity),
    WallTime,
}

/// How a source responds to privilege levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Scope {
    AnyLevel,
    /// Raised by the kernel for user or kernel code, never for a hypervisor.
    UserOrKernel,
    UserOnly,
    KernelOnly,
    /// Runs whatever the level.
    Clock,
    /// Its PMU refuses to leave any level out.
    Unfiltered,
}

impl Scope {
    /// Whether the levels are the user's to choose, and so part of the name.
    const fn has_levels(self) -> bool {
        !matches!(self, Self::KernelOnly | Self::Clock | Self::Unfiltered)
    }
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

    /// What one count is worth in [`scaled_unit`](Self::scaled_unit)s, as sysfs gives it for an
    /// event such as `power/energy-pkg/`. It is 1 for most. Counts are never multiplied by it.
    ///
    /// ```
    /// let event = pmcount::Event::PAGE_FAULTS;
    /// assert_eq!((event.scale(), event.scaled_unit()), (1.0, None));
    /// ```
    pub fn scale(self) -> f64 {
        self.named()
            .map_or(1.0, |named| f64::from_bits(named.scale.factor_bits))
    }

    /// The unit of a count times its [`scale`](Self::scale), such as `Joules`, if sysfs names one.
    pub fn scaled_unit(self) -> Option<&'static str> {
        self.named()?.scale.unit.as_deref()
    }

    /// What the event's `name=` term calls it.
    ///
    /// ```
    /// let event: pmcount::Event = "faults/name=touched/".parse()?;
    /// assert_eq!(event.given_name(), Some("touched"));
    /// assert_eq!(event.to_string(), "page-faults/name=touched/u");
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    pub fn given_name(self) -> Option<&'static str> {
        self.named()?.given_name.as_deref()
    }

    fn named(self) -> Option<&'static Named> {
        match self.source {
            Source::Named(named) => Some(named),
            _ => None,
        }
    }

    /// What runs a region in order to count this event, if the machine does not count it by itself.
    pub(crate) fn instrument(self) -> Option<Instrument> {
        match self.source.recipe() {
            Recipe::Instrumented(instrument, _) => Some(instrument),
            _ => None,
        }
    }

    /// What its instrument counts for it, if it has one.
    pub(crate) fn quantity(self) -> Option<Quantity> {
        match self.source.recipe() {
            Recipe::Instrumented(_, quantity) => Some(quantity),
            _ => None,
        }
    }

    /// Whether its counts have no noise at all, so that any difference is the region's own.
    pub(crate) fn is_exact(self) -> bool {
        self.instrument().is_some()
    }

    /// Whether it is counted only while a reader of this thread is measuring.
    pub(crate) fn is_counted_only_in_regions(self) -> bool {
        self.instrument().is_some()
    }

    /// Whether it stands still outside user mode, as a clock does not.
    #[cfg(feature = "cli")]
    pub(crate) fn counts_only_user_mode(self) -> bool {
        self.source.scope().has_levels() && self.levels == Levels::USER
    }

    /// Whether the event can be counted with `:u`.
    pub(crate) fn has_user_mode(self) -> bool {
        !matches!(self.source.scope(), Scope::KernelOnly | Scope::Unfiltered)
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
            Scope::KernelOnly | Scope::Unfiltered => Levels::ALL,
            _ => Levels::USER,
        };
        Self {
            source,
            levels,
            flags: Flags::NONE,
        }
    }
}

impl Source {
    const fn scope(self) -> Scope {
        use Software::{CgroupSwitches, ContextSwitches, CpuClock, CpuMigrations, TaskClock};
        match self {
            Self::Hardware(_) | Self::Cache(_) | Self::Raw(_) => Scope::AnyLevel,
            Self::Named(named) => named.scope,
            Self::Lacking(lacking) => lacking.scope(),
            Self::Software(CpuClock | TaskClock) | Self::WallTime => Scope::Clock,
            Self::Software(ContextSwitches | CpuMigrations | CgroupSwitches) => Scope::KernelOnly,
            Self::Software(_) => Scope::UserOrKernel,
            Self::InstructionsMinus(_) | Self::InstructionsStepped | Self::Translated(_) => {
                Scope::UserOnly
            }
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Cache(event) => event.fmt(f),
            Self::Raw(config) => write!(f, "r{config:04x}"),
            Self::Named(named) => f.write_str(&named.spelling),
            Self::Lacking(lacking) => f.write_str(lacking.spelling()),
            fixed => f.write_str(generic::canonical_name(fixed)),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.source.to_string();
        let letters = match self.source.scope().has_levels() {
            true => format!("{}{}", self.levels, self.flags),
            false => self.flags.to_string(),
        };
        let colon = if letters.is_empty() || name.ends_with('/') {
            ""
        } else {
            ":"
        };
        f.pad(&format!("{name}{colon}{letters}"))
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event({self})")
    }
}
