//! Which CPU this is, and what is known about its counters.

mod cores;
#[cfg(has_cpuid)]
mod cpuid;
mod model;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use cores::{CoreType, core_types, has_common_pmu, live_core_types, parse_cpu_list};

use std::fmt;

use table::Row;

/// Zen's raw event that moves on a `lock` instruction only while SpecLockMap is on.
pub(crate) const SPEC_LOCK_MAP_EVENT: u64 = 0x0825;

const R0420_EVENT: u64 = 0x0420;

/// The CPU's model in words, if it can be found.
pub(crate) fn model() -> Option<String> {
    match cfg!(has_cpuid) {
        true => Some(Cpu::detect().to_string()),
        false => model::from_kernel(),
    }
}

/// What is known about a raw event that could be taken off the instruction count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IrqEvent {
    /// In the vendor's, the kernel's or libpfm4's list for this model.
    Listed(u64),
    /// In no list, but measureme tested it on this microarchitecture.
    Tested(u64),
    /// Plausible, and to be used only after a check at run time.
    Candidate(u64),
    /// The usual code has another meaning here, and there is no other.
    CountsSomethingElse { config: u64, meaning: &'static str },
    /// There is not even a guess.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(not(has_cpuid), allow(dead_code))]
enum Vendor {
    Intel,
    Amd,
    Hygon,
    #[default]
    Other,
}

/// The CPU's identity. The default is a CPU of which nothing is known.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cpu {
    vendor: Vendor,
    /// As `/proc/cpuinfo` shows it; empty where there is no `cpuid`.
    vendor_id: String,
    brand: String,
    family: u16,
    model: u8,
    guest: bool,
    hybrid: bool,
    serialize: bool,
}

impl Cpu {
    /// Asks the CPU that this thread is on.
    pub fn detect() -> Self {
        #[cfg(has_cpuid)]
        return cpuid::identify(raw_cpuid::CpuIdReaderNative);
        #[cfg(not(has_cpuid))]
        Self::default()
    }

    /// Whether it runs under a hypervisor.
    pub fn is_guest(&self) -> bool {
        self.guest
    }

    /// Whether it has AMD's PMU, as Hygon's parts do too.
    pub fn is_amd(&self) -> bool {
        matches!(self.vendor, Vendor::Amd | Vendor::Hygon)
    }

    pub fn is_zen(&self) -> bool {
        self.is_amd() && self.family >= table::FIRST_ZEN_FAMILY
    }

    /// Whether its event list has [`SPEC_LOCK_MAP_EVENT`], as those after Zen 3 do not.
    #[cfg(feature = "cli")]
    pub fn documents_spec_lock_map_event(&self) -> bool {
        self.row()
            .is_some_and(|row| matches!(row.microarchitecture, "Zen" | "Zen 2" | "Zen 3"))
    }

    /// Whether it has more than one type of core.
    pub fn is_hybrid(&self) -> bool {
        self.hybrid
    }

    /// Whether it has the `serialize` instruction.
    pub fn has_serialize(&self) -> bool {
        self.serialize
    }

    /// Whether a return from an interrupt may add more than one to the instruction count.
    pub fn overcounts_iret(&self) -> bool {
        (self.vendor, self.family) == (Vendor::Intel, 6)
            && table::IRET_OVERCOUNTING_MODELS.contains(&self.model)
    }

    /// The event that counts hardware interrupts.
    pub fn irq_event(&self) -> IrqEvent {
        match self.row() {
            Some(row) => row.irq_event,
            None if self.vendor == Vendor::Intel => IrqEvent::Candidate(table::INTEL_IRQS),
            None if self.is_zen() => IrqEvent::Candidate(table::ZEN_IRQS),
            None => IrqEvent::Unknown,
        }
    }

    /// The event behind `instructions-minus-r0420:u`.
    pub fn r0420_event(&self) -> IrqEvent {
        match (self.vendor, self.family) {
            (Vendor::Amd, table::FIRST_ZEN_FAMILY) => IrqEvent::Tested(R0420_EVENT),
            _ if self.is_zen() => IrqEvent::Candidate(R0420_EVENT),
            _ => IrqEvent::Unknown,
        }
    }

    fn row(&self) -> Option<&'static Row> {
        table::rows(self.vendor)
            .iter()
            .find(|row| row.covers(self.family, self.model))
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.vendor_id.is_empty() {
            return write!(f, "an unidentified {} CPU", std::env::consts::ARCH);
        }
        let Self {
            vendor_id,
            family,
            model,
            ..
        } = self;
        let mut identity = format!("{vendor_id} family {family:#x} model {model:#x}");
        if let Some(row) = self.row() {
            identity = format!("{identity}, {}", row.microarchitecture);
        }
        match self.brand.as_str() {
            "" => f.write_str(&identity),
            brand => write!(f, "{brand} ({identity})"),
        }
    }
}
