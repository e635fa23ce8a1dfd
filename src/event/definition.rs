//! The [`Event`] type.

use std::fmt;

use super::encoding::Encoding;
use super::encoding::Scope;
use super::source::{Instrument, Named, Recipe, Source};
use crate::sys::Interner;
use crate::sys::Modifiers;
use crate::translate::weights::Quantities;
use crate::translate::weights::Quantity;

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
/// | A tracepoint | `syscalls:sys_enter_write`, `sched:sched_switch` |
/// | A breakpoint | `mem:0x404028/8:w` |
/// | This crate's | `instructions-minus-irqs:u`, `instructions-minus-r0420:u`, `instructions-translated:u`, `branches-translated:u` and the other translated and modelled events among the constants below, `instructions-stepped:u`, `wall-time` |
///
/// The modifiers are `u` (user), `k` (kernel), `h` (hypervisor), `G` (guest), `H` (host), `I` (not
/// idle), `D` (pinned), `e` (exclusive) and `W` (weak group). A name may be 256 bytes long.
///
/// Parsing does not show that an event can be counted; opening a counter does. Only a PMU's, a
/// vendor's or a tracepoint's name is looked up on this machine, and each distinct one stays in memory
/// until the process ends. Such a name does not parse on a machine that lacks it. To count it only where it exists, pass
/// it to [`Builder::optional`](crate::Builder::optional) as a string.
///
/// # Cache events
///
/// The form is `cache[-operation][-outcome]`, as in `L1-dcache-loads` or `LLC-load-misses`. The last
/// two parts come in either order and default to loads and accesses.
///
/// | Part | Spellings |
/// |---|---|
/// | Cache | `L1-dcache` `l1-d` `l1d` `L1-data`; `L1-icache` `l1-i` `l1i` `L1-instruction`; `LLC`; `dTLB` `d-tlb` `Data-TLB`; `iTLB` `i-tlb` `Instruction-TLB`; `branch` `branches` `bpu` `btb` `bpc`; `node` |
/// | Operation | `load` `loads` `read`; `store` `stores` `write`; `prefetch` `prefetches` `speculative-read` `speculative-load` |
/// | Outcome | `refs` `Reference` `ops` `access`; `misses` `miss` |
///
/// `L1-icache` has no stores; `iTLB` and `branch` have only loads. perf's `L2` is refused, because it
/// means the last level, which is usually L3. Write `LLC`, or use a raw code for the real L2.
///
/// # Raw codes
///
/// A raw code has 1 to 16 hex digits. The kernel does not check it, so a wrong one counts nothing, or
/// something else.
///
/// # A PMU's own events
///
/// `pmu/term=value,.../modifiers` names a PMU in `/sys/bus/event_source/devices`. Values are decimal
/// or `0x` hex, and a bare term is 1.
///
/// | Between the slashes | Meaning |
/// |---|---|
/// | A file in `format/` | Its bits, filled from the lowest up, over split ranges too. A value that is too wide is refused |
/// | A file in `events/` | An alias for terms. Terms beside it supply those it leaves as `?`, and replace its own (perf 6.1 ORs the two) |
/// | A hardware or cache event | That event on this PMU's cores alone, as in `cpu_core/LLC-loads/`. It takes no other term but `name` |
/// | A vendor's name, with dots | Its code for this PMU. Terms beside it replace its own, as in `cpu/uops_issued.any,cmask=1/` |
/// | `config`, `config1` to `config3`, `rNNN` | A whole word; `rNNN` is `config` |
/// | `name=text` | `Event::given_name`. Any kernel event takes it, as in `cycles/name=c/`. Put single quotes around a name with a comma |
/// | `period`, `freq`, `call-graph` and perf's other sampling terms; a term set twice | Refused |
///
/// An alias also works alone, as in `tsc` or `mem-loads/ldlat=30/`. On a hybrid CPU it stands for every
/// type of core that has it. From Ice Lake on, the `topdown-` events need `slots` to lead their group.
/// It is added for you, and all of them must have the same modifiers.
///
/// Memory controllers and other units come as several like PMUs. A pattern with `*` or `?` names them
/// all, as in `uncore_imc_*/cas_count_read/`. So does the name without its number or without `uncore_`,
/// and so does the alias alone. The count is the sum over those that have the event, and needs `open`
/// or `group`. On a machine with several sockets, `Target::Cpu` chooses the socket. The library never
/// applies an alias's [scale](Self::scale) to its counts.
///
/// # Vendors' names
///
/// Write `EVENT.UMASK` or `EVENT:UMASK`, with `table::` in front to choose one of libpfm4's tables.
/// Give libpfm4's attributes a value, as in `:c=2:e=1`, because a final `:e` is perf's modifier.
///
/// An unknown word is taken for another machine's event only if it has a `_` or a `.`, as vendors'
/// names do, or is one of the kernel's common aliases, such as `slots`. Write a rarer alias with its PMU.
///
/// # Tracepoints
///
/// `subsystem:event` names a folder under `events` in tracefs, which must be mounted and readable.
/// Those of `syscalls` count as user mode, and all others as kernel mode. Patterns are not expanded.
///
/// # Breakpoints
///
/// `mem:ADDRESS[/LENGTH][:ACCESS]` counts the instructions that touch 1, 2, 4 or 8 bytes at an address
/// of the target. The access is `r`, `w`, `rw` or, for running the instruction there, `x`. The defaults
/// are 4 bytes and `rw`. x86 has four breakpoints, wants the address to be a multiple of the length,
/// and cannot watch reads alone. Each distinct breakpoint's name stays in memory.
///
/// # Modifiers
///
/// With neither `G` nor `H`, both guests and the host count, or only the host on a PMU that cannot
/// count in guests, such as Apple's. `p`, `P`, `S`, `b`, `R` and `X` are refused, because they are for
/// sampling or steer the perf tool.
///
/// | Events | With no modifier | Refused |
/// |---|---|---|
/// | Hardware, cache, raw | `:u` | |
/// | Faults, breakpoints | `:u` | `:h` alone, which is always 0 |
/// | Kernel-mode software events | Every mode | Any modifier without `k`, which is always 0 |
/// | Clocks | Every mode, with no privilege needed | Any modifier without `u` |
/// | `msr`, `power`, uncore and other PMUs outside the cores | Every mode | Any that leaves something out |
/// | `instructions-minus-*` | `:u` | Anything but `:u` |
///
/// Software events refuse `G` alone, and this crate's events refuse `G`, `H`, `I`, `D` and `e`.
/// `task-clock:u` is accepted because perf prints that name, but it is the same event as `task-clock`
/// and includes system time.
///
/// Groups in braces do not nest. A group's `D` and `e` go to its first member only. With `multiplex`,
/// a weak group (`{...}:W`) that does not fit the registers is split instead of refused.
#[doc(alias("perf_event_attr", "perf list", "PMC"))]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Event {
    pub(super) source: Source,
    pub(super) modifiers: Modifiers,
}

/// What the counts of an [`Event`] are measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unit {
    /// Occurrences: instructions, cycles, misses, faults.
    Count,
    /// Nanoseconds, for the clocks.
    Nanoseconds,
    /// Bytes, for `peak-memory`.
    Bytes,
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
    #[doc(alias("PERF_TYPE_RAW", "config", "umask"))]
    pub const fn raw(config: u64) -> Self {
        Self::unmodified(Source::Raw(config))
    }

    /// What this event's counts are measured in.
    ///
    /// ```
    /// use pmcount::{Event, Unit};
    ///
    /// assert_eq!(Event::PAGE_FAULTS.unit(), Unit::Count);
    /// assert_eq!(Event::TASK_CLOCK.unit(), Unit::Nanoseconds);
    /// ```
    pub const fn unit(self) -> Unit {
        match self.source.scope() {
            Scope::Clock => Unit::Nanoseconds,
            Scope::Memory => Unit::Bytes,
            _ if matches!(self.source, Source::Translated(it) if it.is_in_bytes()) => Unit::Bytes,
            _ => Unit::Count,
        }
    }

    /// What one count is worth in [`scaled_unit`](Self::scaled_unit)s, as sysfs gives it for an
    /// event such as `power/energy-pkg/`. It is 1 for most. Counts are never multiplied by it.
    ///
    /// ```
    /// assert_eq!(pmcount::Event::PAGE_FAULTS.scale(), 1.0);
    /// ```
    pub fn scale(self) -> f64 {
        self.named()
            .map_or(1.0, |named| f64::from_bits(named.scale.factor_bits))
    }

    /// The unit of a count times its [`scale`](Self::scale), such as `Joules`, if sysfs names one.
    ///
    /// ```
    /// assert_eq!(pmcount::Event::PAGE_FAULTS.scaled_unit(), None);
    /// ```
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

    /// The engine that counts this event, if it is not the kernel or a clock.
    pub(crate) fn instrument(self) -> Option<Instrument> {
        match self.source.recipe() {
            Recipe::Instrumented(instrument, _) => Some(instrument),
            _ => None,
        }
    }

    /// Which of its engine's totals this event is, if it has an engine.
    pub(crate) fn quantity(self) -> Option<Quantity> {
        match self.source.recipe() {
            Recipe::Instrumented(_, quantity) => Some(quantity),
            _ => None,
        }
    }

    /// Whether it comes from a model of a CPU, and is not what any real one counted.
    ///
    /// ```
    /// assert!(pmcount::Event::CYCLES_MODELLED.is_modelled());
    /// ```
    pub fn is_modelled(self) -> bool {
        (self.quantity()).is_some_and(|it| Quantities::MODELLED.contains(it))
    }

    /// Whether its counts have no noise at all, so that any difference is the region's own.
    pub(crate) fn is_exact(self) -> bool {
        self.instrument().is_some()
    }

    /// The CPUs to open it on in order to count the whole machine once, if that is not all of them.
    pub(crate) fn cpus(self) -> Option<std::collections::BTreeSet<u32>> {
        let devices = crate::cpu::Sysfs::system().devices();
        let mut cpus = std::collections::BTreeSet::new();
        for encoding in self.source.encodings()? {
            let file = match encoding.pmu {
                super::encoding::Pmu::Core => "cpus",
                super::encoding::Pmu::Other => "cpumask",
                _ => return None,
            };
            let device = devices
                .iter()
                .find(|it| it.pmu_type == encoding.pmu_number())?;
            cpus.extend(crate::cpu::parse_cpu_list(&device.read(file)?)?);
        }
        Some(cpus)
    }

    /// Whether the event can be counted with `:u`.
    pub(crate) fn has_user_mode(self) -> bool {
        !matches!(self.source.scope(), Scope::KernelOnly | Scope::Unfiltered)
    }

    /// This event at the privilege levels of `other`, for comparing the two.
    pub(crate) fn at_levels_of(self, other: Self) -> Self {
        let modifiers = self
            .modifiers
            .without(Modifiers::LEVELS)
            .with(other.modifiers());
        Self { modifiers, ..self }
    }

    /// The privilege levels alone.
    pub(crate) fn modifiers(self) -> Modifiers {
        self.modifiers.among(Modifiers::LEVELS)
    }

    pub(crate) fn recipe(self) -> Recipe {
        static SEVERAL: Interner<Vec<Encoding>> = Interner::new();
        match self.source.recipe() {
            Recipe::Kernel(encoding) => Recipe::Kernel(self.modify(encoding)),
            Recipe::PerCore(_) => Recipe::PerCore(SEVERAL.intern(self.encodings())),
            Recipe::Sum(_) => Recipe::Sum(SEVERAL.intern(self.encodings())),
            own => own,
        }
    }

    pub(crate) fn encodings(self) -> Vec<Encoding> {
        let plain = self.source.encodings().into_iter().flatten();
        plain.map(|encoding| self.modify(encoding)).collect()
    }

    fn modify(self, encoding: Encoding) -> Encoding {
        Encoding {
            modifiers: self.modifiers,
            ..encoding
        }
    }

    pub(crate) const fn unmodified(source: Source) -> Self {
        // Clocks ask for user mode so that they open without privilege; they run in both modes.
        let modifiers = match source.scope() {
            Scope::KernelOnly | Scope::Unfiltered => Modifiers::LEVELS,
            _ => Modifiers::USER,
        };
        Self { source, modifiers }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.source.to_string();
        let letters = match self.source.scope().has_levels() {
            true => self.modifiers.to_string(),
            false => self.modifiers.without(Modifiers::LEVELS).to_string(),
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
