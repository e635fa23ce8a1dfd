//! Which CPU this is, and what is known about its counters.

use std::fmt::{self, Write};

use super::table::{self, CpuRow, IrqEvent, R0420_EVENT, Vendor};
use crate::sys::procfs::Fields;

/// The CPU's identity. The default is a CPU of which nothing is known.
#[derive(Clone, Debug, Default)]
pub struct Cpu {
    pub(super) vendor: Vendor,
    /// The vendor as `/proc/cpuinfo` shows it, or empty where there is no `cpuid`.
    pub(super) vendor_id: String,
    pub(super) brand: String,
    pub(super) family: u16,
    pub(super) model: u8,
    /// Whether it runs under a hypervisor.
    pub is_guest: bool,
    /// Whether it has more than one type of core.
    pub is_hybrid: bool,
    /// Whether it has the `serialize` instruction.
    pub has_serialize: bool,
}

impl Cpu {
    /// Where there is no `cpuid`, nothing can be found out.
    #[cfg(not(has_cpuid))]
    pub fn detect() -> Self {
        Self::default()
    }

    /// Whether it has AMD's PMU, as Hygon's parts do too.
    pub fn is_amd(&self) -> bool {
        matches!(self.vendor, Vendor::Amd | Vendor::Hygon)
    }

    pub fn is_zen(&self) -> bool {
        self.is_amd() && self.family >= table::FIRST_ZEN_FAMILY
    }

    /// Whether its event list has [`table::SPEC_LOCK_MAP_EVENT`]. Those after Zen 3 do not.
    pub fn documents_spec_lock_map_event(&self) -> bool {
        self.row().is_some_and(|row| row.lists_spec_lock_map_event)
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

    pub(super) fn row(&self) -> Option<&'static CpuRow> {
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
        let has_brand = !self.brand.is_empty();
        if has_brand {
            write!(f, "{} (", self.brand)?;
        }
        write!(f, "{vendor_id} family {family:#x} model {model:#x}")?;
        if let Some(row) = self.row() {
            write!(f, ", {}", row.microarchitecture)?;
        }
        f.write_str(if has_brand { ")" } else { "" })
    }
}

/// The CPU's model in words, if it can be found.
pub fn cpu_model() -> Option<String> {
    if cfg!(not(has_cpuid)) {
        return from_kernel();
    }
    // With room for any name, the heap is left the same on every CPU.
    let mut model = String::with_capacity(256);
    write!(model, "{}", Cpu::detect()).ok()?;
    Some(model)
}

/// The CPU's name in `/proc/cpuinfo`. Most arm64 kernels give numbers and no name.
fn from_kernel() -> Option<String> {
    let cpuinfo = Fields::read("cpuinfo");
    let field = |name| cpuinfo.get(name);
    field("model name").map(str::to_owned).or_else(|| {
        let (implementer, part) = (field("CPU implementer")?, field("CPU part")?);
        Some(format!("implementer {implementer}, part {part}"))
    })
}
