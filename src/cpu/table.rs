//! The interrupt event of each x86 microarchitecture. A raw code is `umask << 8 | event`.
//!
//! To add a CPU, add a row to its vendor's table.

use std::ops::RangeInclusive;

use IrqEvent::{Candidate, CountsSomethingElse, Listed, Tested, Unknown};
use Models::{Any, Each, Ranges};

/// What is known about a raw event that could be taken off the instruction count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IrqEvent {
    /// The event is in the vendor's, the kernel's or libpfm4's list for this model.
    Listed(u64),
    /// The event is in no list, but measureme tested it on this microarchitecture.
    Tested(u64),
    /// The event is plausible, and may be used only after a check at run time.
    Candidate(u64),
    /// The usual code has another meaning here, and there is no other.
    CountsSomethingElse { config: u64, meaning: &'static str },
    /// There is not even a guess.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Vendor {
    Intel,
    Amd,
    Hygon,
    #[default]
    Other,
}

/// Zen's raw event that moves on a `lock` instruction only while SpecLockMap is on.
pub(crate) const SPEC_LOCK_MAP_EVENT: u64 = 0x0825;

pub(super) const R0420_EVENT: u64 = 0x0420;

/// `HW_INTERRUPTS.RECEIVED`.
pub(super) const INTEL_IRQS: u64 = 0x01cb;
/// `HW_INT_RCV`. On these parts 0x01cb counts cache hits or misses.
const EARLY_INTEL_IRQS: u64 = 0x00c8;
/// This code is in no list. On these parts 0x01cb counts L1 load hits.
const NEHALEM_IRQS: u64 = 0x011d;
/// `INTERRUPTS_TAKEN`.
const K8_IRQS: u64 = 0x00cf;
/// `ls_int_taken`.
pub(super) const ZEN_IRQS: u64 = 0x002c;

pub(super) const FIRST_ZEN_FAMILY: u16 = 0x17;

/// The Atom servers of family 6 that overcount instructions on `iret` (erratum SRF7).
pub(super) const IRET_OVERCOUNTING_MODELS: [u8; 5] = [0x4d, 0x5f, 0x86, 0xaf, 0xdd];

const STALLS: IrqEvent = CountsSomethingElse {
    config: INTEL_IRQS,
    meaning: "reservation station stalls (RS_FULL_STALL.MEC)",
};

#[rustfmt::skip]
const INTEL: &[CpuRow] = &[
    // Its raw codes have another layout altogether.
    row(15, Any,                                   "NetBurst",          Unknown),
    row(6,  Each(&[0x0f, 0x16, 0x17, 0x1d]),       "Core 2",            Listed(EARLY_INTEL_IRQS)),
    row(6,  Each(&[0x1a, 0x1e, 0x1f, 0x2e]),       "Nehalem",           Candidate(NEHALEM_IRQS)),
    row(6,  Each(&[0x25, 0x2c, 0x2f]),             "Westmere",          Candidate(NEHALEM_IRQS)),
    row(6,  Each(&[0x2a, 0x2d]),                   "Sandy Bridge",      Tested(INTEL_IRQS)),
    row(6,  Each(&[0x3a, 0x3e]),                   "Ivy Bridge",        Tested(INTEL_IRQS)),
    row(6,  Each(&[0x3c, 0x3f, 0x45, 0x46]),       "Haswell",           Tested(INTEL_IRQS)),
    row(6,  Each(&[0x3d, 0x47, 0x4f, 0x56]),       "Broadwell",         Candidate(INTEL_IRQS)),
    row(6,  Each(&[0x4e, 0x5e]),                   "Skylake",           Listed(INTEL_IRQS)),
    row(6,  Each(&[0x8e, 0x9e]),                   "Kaby/Coffee Lake",  Listed(INTEL_IRQS)),
    row(6,  Each(&[0xa5, 0xa6]),                   "Comet Lake",        Listed(INTEL_IRQS)),
    row(6,  Each(&[0x55]),                         "Skylake server",    Listed(INTEL_IRQS)),
    row(6,  Each(&[0x66]),                         "Cannon Lake",       Candidate(INTEL_IRQS)),
    row(6,  Each(&[0x8a]),                         "Lakefield",         Candidate(INTEL_IRQS)),
    row(6,  Each(&[0x6a, 0x6c, 0x7d, 0x7e, 0x9d]), "Ice Lake",          Candidate(INTEL_IRQS)),
    row(6,  Each(&[0x8c, 0x8d]),                   "Tiger Lake",        Candidate(INTEL_IRQS)),
    row(6,  Each(&[0xa7]),                         "Rocket Lake",       Candidate(INTEL_IRQS)),
    row(6,  Each(&[0x97, 0x9a]),                   "Alder Lake",        Candidate(INTEL_IRQS)),
    row(6,  Each(&[0xb7, 0xba, 0xbf]),             "Raptor Lake",       Candidate(INTEL_IRQS)),
    row(6,  Each(&[0xd7]),                         "Bartlett Lake",     Candidate(INTEL_IRQS)),
    row(6,  Each(&[0x8f]),                         "Sapphire Rapids",   Listed(INTEL_IRQS)),
    row(6,  Each(&[0xcf]),                         "Emerald Rapids",    Listed(INTEL_IRQS)),
    row(6,  Each(&[0xad, 0xae]),                   "Granite Rapids",    Listed(INTEL_IRQS)),
    row(6,  Each(&[0xaa, 0xac]),                   "Meteor Lake",       Candidate(INTEL_IRQS)),
    row(6,  Each(&[0xb5, 0xc5, 0xc6]),             "Arrow Lake",        Candidate(INTEL_IRQS)),
    row(6,  Each(&[0xbd]),                         "Lunar Lake",        Candidate(INTEL_IRQS)),
    row(6,  Each(&[0xcc, 0xe5]),                   "Panther Lake",      Candidate(INTEL_IRQS)),
    row(6,  Each(&[0xd5]),                         "Wildcat Lake",      Candidate(INTEL_IRQS)),
    // Listed for the P cores only, and the model does not tell the core types apart.
    row(18, Each(&[0x01, 0x03]),                   "Nova Lake",         Candidate(INTEL_IRQS)),
    row(19, Each(&[0x01]),                         "Diamond Rapids",    Candidate(INTEL_IRQS)),

    row(6,  Each(&[0x1c, 0x26, 0x27, 0x35, 0x36]), "Bonnell/Saltwell",  Listed(EARLY_INTEL_IRQS)),
    row(6,  Each(&[0x37, 0x4a, 0x4d, 0x5a, 0x5d]), "Silvermont",        STALLS),
    // Model 0x75 has no list of its own, and is presumed to be like the other.
    row(6,  Each(&[0x4c, 0x75]),                   "Airmont",           STALLS),
    row(6,  Each(&[0x57]),                         "Knights Landing",   STALLS),
    row(6,  Each(&[0x85]),                         "Knights Mill",      STALLS),
    row(6,  Each(&[0x5c, 0x5f]),                   "Goldmont",          Listed(INTEL_IRQS)),
    row(6,  Each(&[0x7a]),                         "Goldmont Plus",     Listed(INTEL_IRQS)),
    row(6,  Each(&[0x86, 0x96, 0x9c]),             "Tremont",           Listed(INTEL_IRQS)),
    row(6,  Each(&[0xbe]),                         "Gracemont",         Candidate(INTEL_IRQS)),
    row(6,  Each(&[0xaf]),                         "Sierra Forest",     Candidate(INTEL_IRQS)),
    row(6,  Each(&[0xb6]),                         "Grand Ridge",       Candidate(INTEL_IRQS)),
    row(6,  Each(&[0xdd]),                         "Clearwater Forest", Candidate(INTEL_IRQS)),
];

#[rustfmt::skip]
const AMD: &[CpuRow] = &[
    row(0x0f, Any, "K8",        Listed(K8_IRQS)),
    row(0x10, Any, "K10",       Listed(K8_IRQS)),
    row(0x11, Any, "Griffin",   Listed(K8_IRQS)),
    row(0x12, Any, "Llano",     Listed(K8_IRQS)),
    row(0x14, Any, "Bobcat",    Listed(K8_IRQS)),
    row(0x15, Any, "Bulldozer", Listed(K8_IRQS)),
    row(0x16, Any, "Jaguar",    Listed(K8_IRQS)),

    row(0x17, Ranges(&[0x00..=0x2f, 0x50..=0x5f]),                           "Zen",   Tested(ZEN_IRQS)).with_spec_lock_map_event(),
    row(0x17, Ranges(&[0x30..=0x4f, 0x60..=0x7f, 0x90..=0x91, 0xa0..=0xaf]), "Zen 2", Listed(ZEN_IRQS)).with_spec_lock_map_event(),
    // The 4800S, which Linux's ranges leave out.
    row(0x17, Each(&[0x84]),                                                 "Zen 2", Listed(ZEN_IRQS)).with_spec_lock_map_event(),
    row(0x19, Ranges(&[0x00..=0x0f, 0x20..=0x5f]),                           "Zen 3", Listed(ZEN_IRQS)).with_spec_lock_map_event(),
    row(0x19, Ranges(&[0x10..=0x1f, 0x60..=0xaf]),                           "Zen 4", Listed(ZEN_IRQS)),
    row(0x1a, Ranges(&[0x00..=0x2f, 0x40..=0x4f, 0x60..=0x7f, 0xd0..=0xd7]), "Zen 5", Listed(ZEN_IRQS)),
    row(0x1a, Ranges(&[0x50..=0x5f, 0x80..=0xaf, 0xc0..=0xcf, 0xd8..=0xef]), "Zen 6", Listed(ZEN_IRQS)),
];

const HYGON: &[CpuRow] = &[row(0x18, Any, "Dhyana", Candidate(ZEN_IRQS))];

pub(super) fn rows(vendor: Vendor) -> &'static [CpuRow] {
    match vendor {
        Vendor::Intel => INTEL,
        Vendor::Amd => AMD,
        Vendor::Hygon => HYGON,
        Vendor::Other => &[],
    }
}

pub(super) struct CpuRow {
    family: u16,
    models: Models,
    pub microarchitecture: &'static str,
    pub irq_event: IrqEvent,
    pub lists_spec_lock_map_event: bool,
}

enum Models {
    Any,
    Each(&'static [u8]),
    Ranges(&'static [RangeInclusive<u8>]),
}

const fn row(
    family: u16,
    models: Models,
    microarchitecture: &'static str,
    irq_event: IrqEvent,
) -> CpuRow {
    CpuRow {
        family,
        models,
        microarchitecture,
        irq_event,
        lists_spec_lock_map_event: false,
    }
}

impl CpuRow {
    const fn with_spec_lock_map_event(mut self) -> Self {
        self.lists_spec_lock_map_event = true;
        self
    }

    pub fn covers(&self, family: u16, model: u8) -> bool {
        self.family == family
            && match self.models {
                Any => true,
                Each(models) => models.contains(&model),
                Ranges(ranges) => ranges.iter().any(|range| range.contains(&model)),
            }
    }
}
