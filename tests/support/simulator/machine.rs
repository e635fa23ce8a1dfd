//! The description of a simulated machine.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use nix::errno::Errno;
use perf_event_open_sys::bindings as perf;

use super::disturbance::{Disturbance, Plan, When};

pub const INTEL: &str = "GenuineIntel";
pub const AMD: &str = "AuthenticAMD";
pub const HYGON: &str = "HygonGenuine";

/// The PMU number of a hybrid machine's second type of core.
pub(super) const ATOM_TYPE: u32 = 4010;

/// What a hardware event counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Instructions,
    Branches,
    Loads,
    Stores,
    /// A model: one for each instruction, and one more for each load.
    Cycles,
    /// As `Cycles`, but only Intel's third fixed register counts them.
    ReferenceCycles,
    Interrupts,
    LockedInstructions,
    /// A model, for misses and stalls: one in every so many instructions.
    OneIn(u64),
    /// A model: four for each instruction. Only Intel's fourth fixed register counts them.
    Slots,
    /// A model: one slot in four. It needs no register, but `Slots` must lead its group.
    TopdownMetric,
    Nothing,
}

/// A CPU, its PMU and the kernel's settings. [`Machine::run`] runs a program on it.
#[derive(Clone, Debug)]
pub struct Machine {
    pub(super) vendor: &'static str,
    pub(super) family: u32,
    pub(super) model: u32,
    pub(super) guest: bool,
    pub(super) serialize: bool,
    pub(super) hybrid: bool,
    pub(super) general_registers: u32,
    pub(super) fixed_registers: bool,
    pub(super) watchdog: bool,
    pub(super) width: u32,
    max_period: u64,
    pub(super) user_reads: bool,
    pub(super) withholds_registers: bool,
    pub(super) noisy_upper_bits: bool,
    pub(super) overlooks_disabled_leaders: bool,
    pub(super) stuck_instructions: bool,
    pub(super) counts_nothing: bool,
    pub(super) needs_exclude_guest: bool,
    pub(super) loses_time_at_exit: bool,
    pub(super) roams: bool,
    pub(super) atom_general_registers: Option<u32>,
    pub(super) spec_lock_map: bool,
    pub(super) open_errno: Option<Errno>,
    pub(super) mmap_errno: Option<Errno>,
    raw_events: BTreeMap<u64, Quantity>,
    atom_raw_events: BTreeMap<u64, Quantity>,
    missing: Vec<(u32, u64)>,
    pub(super) rotation_period: u64,
    pub(super) plan: Plan,
    pub(super) seed: u64,
    pub(super) defect: Option<super::Defect>,
    pub(super) files: BTreeMap<PathBuf, String>,
    pub(super) timeout: Duration,
    pub(super) proxy: bool,
}

/// Declares builder methods that set the field of the same name.
macro_rules! setters {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $field.into();
            self
        }
    )*};
}

impl Machine {
    /// A quiet bare-metal machine, with its vendor's usual registers and raw codes.
    pub fn model(vendor: &'static str, family: u32, model: u32) -> Self {
        use Quantity::{Branches, Cycles, Instructions, Interrupts};
        assert_eq!(vendor.len(), 12, "a cpuid vendor has 12 bytes");
        let intel = vendor == INTEL;
        let raw_events: &[_] = match vendor {
            INTEL => &[(0xc4, Branches), (0x3c, Cycles), (0x01cb, Interrupts)],
            AMD if family < 0x17 => &[(0xc2, Branches), (0x76, Cycles), (0xcf, Interrupts)],
            AMD | HYGON => &[
                (0xc2, Branches),
                (0x76, Cycles),
                (0x2c, Interrupts),
                (0x0420, Interrupts),
            ],
            _ => &[],
        };
        Self {
            vendor,
            family,
            model,
            guest: false,
            serialize: false,
            hybrid: false,
            general_registers: if intel { 4 } else { 6 },
            fixed_registers: intel,
            watchdog: false,
            width: 48,
            max_period: u64::MAX,
            user_reads: true,
            withholds_registers: false,
            noisy_upper_bits: false,
            overlooks_disabled_leaders: false,
            stuck_instructions: false,
            counts_nothing: false,
            needs_exclude_guest: false,
            loses_time_at_exit: false,
            roams: false,
            atom_general_registers: None,
            spec_lock_map: false,
            open_errno: None,
            mmap_errno: None,
            raw_events: raw_events.iter().copied().collect(),
            atom_raw_events: [(0xc0, Instructions)].into(),
            missing: Vec::new(),
            rotation_period: 1000,
            proxy: true,
            plan: Plan::default(),
            seed: 0,
            defect: None,
            files: BTreeMap::new(),
            timeout: Duration::from_secs(120),
        }
        .raw_event(0xc0, Instructions)
    }

    pub fn intel_skylake() -> Self {
        Self::model(INTEL, 6, 0x5e)
    }

    /// A model for which Intel lists no interrupt event.
    pub fn intel_tiger_lake() -> Self {
        Self::model(INTEL, 6, 0x8c).general_registers(8)
    }

    pub fn intel_sapphire_rapids() -> Self {
        let machine = Self::model(INTEL, 6, 0x8f);
        machine.general_registers(8).serialize(true)
    }

    pub fn intel_alder_lake() -> Self {
        let machine = Self::model(INTEL, 6, 0x97).hybrid(true);
        machine.general_registers(8).serialize(true)
    }

    pub fn amd_zen2() -> Self {
        Self::model(AMD, 0x17, 0x31)
    }

    setters! {
        /// Lets the tracer run simple instructions in the guest's stead, which is several times as fast.
        proxy: bool,
        /// Sets cpuid's hypervisor bit. On AMD, each `cpuid` and `rdpmc` then counts one more
        /// instruction and one more branch.
        guest: bool,
        /// Offers the `serialize` instruction, whether or not the host has it.
        serialize: bool,
        /// Sets cpuid's hybrid bit, and names the PMUs `cpu_core` and `cpu_atom` in sysfs.
        hybrid: bool,
        general_registers: u32,
        /// Intel's registers for instructions, cycles and reference cycles.
        fixed_registers: bool,
        /// The NMI watchdog: a cycles event that holds a register, unknown to the check at open.
        watchdog: bool,
        /// The most that a register counts before it overflows and is re-armed.
        max_period: u64,
        /// Whether `rdpmc` is allowed.
        user_reads: bool,
        /// As on arm64 with `perf_user_access` off: the page offers reads, but its index stays 0.
        withholds_registers: bool,
        /// As on arm64: a register's bits above its width are garbage.
        noisy_upper_bits: bool,
        /// As on arm64: the check at open leaves out a disabled leader, so a group can be one too large.
        overlooks_disabled_leaders: bool,
        /// Instruction counters open and run, but stay at 0.
        stuck_instructions: bool,
        /// Every hardware event does so.
        counts_nothing: bool,
        /// As on Apple's CPUs: a hardware event that would count guests fails with `EOPNOTSUPP`.
        needs_exclude_guest: bool,
        /// As before Linux 6.15: an inherited event that is waiting for a register when its task
        /// exits forgets how long it has waited.
        loses_time_at_exit: bool,
        /// A thread's affinity has a CPU of each type of core, and changing it moves the thread.
        roams: bool,
        /// The number on the second type of core, if it differs.
        atom_general_registers: u32,
        /// Zen's quirk: `r0825` counts locked instructions, and each inflates the instruction count.
        spec_lock_map: bool,
        /// Fails the opening of every hardware, cache and raw event.
        open_errno: Errno,
        /// Fails the mapping of every simulated event.
        mmap_errno: Errno,
        /// Instructions between two turns of multiplexing.
        rotation_period: u64,
        /// Seeds random disturbances and garbage.
        seed: u64,
        /// Makes counts wrong, to show that a check notices.
        defect: super::Defect,
        /// The wall time after which the guest is killed.
        timeout: Duration,
    }

    /// Adds `slots` and two of the metrics that it must lead, as from Ice Lake on.
    pub fn with_topdown(self) -> Self {
        let pmu = if self.hybrid { "cpu_core" } else { "cpu" };
        let events = [
            ("slots", 0x04, Quantity::Slots),
            ("topdown-retiring", 0x80, Quantity::TopdownMetric),
            ("topdown-be-bound", 0x83, Quantity::TopdownMetric),
        ];
        let add = |machine: Self, (name, umask, quantity): (&str, u64, _)| {
            machine.raw_event(umask << 8, quantity).file(
                &format!("/sys/bus/event_source/devices/{pmu}/events/{name}"),
                &format!("event=0x00,umask={umask:#x}"),
            )
        };
        // An alias with no PMU in front is looked for in the machine's own list of PMUs.
        let listed = self.file("/sys/bus/event_source/devices/software/type", "1");
        events.into_iter().fold(listed, add)
    }

    /// The bits in a register.
    pub fn width(mut self, bits: u32) -> Self {
        assert!((12..=64).contains(&bits), "a register has 12 to 64 bits");
        self.width = bits;
        self
    }

    /// Says what a raw code counts. An unlisted one opens and counts nothing.
    pub fn raw_event(mut self, config: u64, quantity: Quantity) -> Self {
        self.raw_events.insert(config, quantity);
        self
    }

    /// The same, on a hybrid machine's second type of core.
    pub fn atom_raw_event(mut self, config: u64, quantity: Quantity) -> Self {
        self.atom_raw_events.insert(config, quantity);
        self
    }

    /// Makes an event on the second type of core fail with `ENOENT`.
    pub fn without_atom_event(self, kind: u32, config: u64) -> Self {
        self.without_event(kind, u64::from(ATOM_TYPE) << 32 | config)
    }

    /// Makes an event, given by its `perf_event_attr` type and config, fail with `ENOENT`.
    pub fn without_event(mut self, kind: u32, config: u64) -> Self {
        self.missing.push((kind, config));
        self
    }

    /// Shows the guest this text at an absolute path, such as a sysctl's.
    pub fn file(mut self, path: &str, text: &str) -> Self {
        self.files.insert(path.into(), text.into());
        self
    }

    /// Disturbs each thread after every `instructions` instructions.
    pub fn every(mut self, instructions: u64, disturbance: Disturbance) -> Self {
        self.plan.add(When::Every(instructions), disturbance);
        self
    }

    /// Disturbs each thread at random, `mean` instructions apart on average.
    pub fn randomly(mut self, mean: u64, disturbance: Disturbance) -> Self {
        self.plan.add(When::Randomly(mean), disturbance);
        self
    }

    /// Interrupts each thread by the wall clock, for code that spins for a time. Not repeatable.
    pub fn timer(mut self, period: Duration) -> Self {
        self.plan.add(When::Timer(period), Disturbance::Interrupt);
        self
    }

    pub(super) fn period(&self) -> u64 {
        self.max_period.clamp(1, self.register_mask() >> 1)
    }

    pub(super) fn register_mask(&self) -> u64 {
        u64::MAX >> (64 - self.width)
    }

    /// What an event counts here, or `None` if the kernel would not know it.
    pub(super) fn quantity(&self, kind: u32, config: u64) -> Option<Quantity> {
        if self.missing.contains(&(kind, config)) {
            return None;
        }
        if kind == ATOM_TYPE {
            return self.hybrid.then(|| {
                *self
                    .atom_raw_events
                    .get(&config)
                    .unwrap_or(&Quantity::Nothing)
            });
        }
        if kind == perf::PERF_TYPE_RAW {
            // The kernel sets the user, OS, interrupt and enable bits itself.
            return Some(match config & !0x53_0000 {
                0x0825 if self.spec_lock_map => Quantity::LockedInstructions,
                code => *self.raw_events.get(&code).unwrap_or(&Quantity::Nothing),
            });
        }
        let pmu = (config >> 32) as u32;
        if pmu != 0 && !(self.hybrid && matches!(pmu, perf::PERF_TYPE_RAW | ATOM_TYPE)) {
            return None;
        }
        if kind == perf::PERF_TYPE_HW_CACHE {
            return match (config as u32).to_le_bytes() {
                [0, 0, 0, 0] => Some(Quantity::Loads),
                [0, 1, 0, 0] => Some(Quantity::Stores),
                [0..=6, 0..=2, 0, 0] => Some(Quantity::OneIn(32)),
                [0..=6, 0..=2, 1, 0] => Some(Quantity::OneIn(128)),
                _ => None,
            };
        }
        match config as u32 {
            perf::PERF_COUNT_HW_INSTRUCTIONS => Some(Quantity::Instructions),
            perf::PERF_COUNT_HW_BRANCH_INSTRUCTIONS => Some(Quantity::Branches),
            perf::PERF_COUNT_HW_CPU_CYCLES => Some(Quantity::Cycles),
            perf::PERF_COUNT_HW_REF_CPU_CYCLES => {
                self.fixed_registers.then_some(Quantity::ReferenceCycles)
            }
            perf::PERF_COUNT_HW_CACHE_MISSES | perf::PERF_COUNT_HW_BRANCH_MISSES => {
                Some(Quantity::OneIn(128))
            }
            other => (other < perf::PERF_COUNT_HW_MAX).then_some(Quantity::OneIn(32)),
        }
    }
}
