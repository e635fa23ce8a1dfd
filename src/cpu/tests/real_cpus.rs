//! The table against the signatures (`eax` of leaf 1) that real CPUs gave.
//!
//! They are from the CPUID dumps that InstLatx64 collects, at <https://github.com/InstLatx64/InstLatx64>
//! (commit 087af2c). Each stands under the microarchitecture of the product that its dump names.
//! That confirms which model is which, and says nothing about its events.

use super::decoding::identify;
use crate::cpu::{Cpu, IrqEvent};

#[rustfmt::skip]
const INTEL: &[(&str, &[u32])] = &[
    ("Core 2", &[0x6f2, 0x10661, 0x10676, 0x106d0]), // Conroe, Penryn, Dunnington
    ("Nehalem", &[0x106a1, 0x106e0, 0x106f1, 0x206e4]), // Bloomfield, Lynnfield, Auburndale, Beckton
    ("Westmere", &[0x20652, 0x206c1, 0x206f2]), // Clarkdale, Gulftown, Eagleton
    ("Sandy Bridge", &[0x206a2, 0x206d5]),
    ("Ivy Bridge", &[0x306a9, 0x306e3]),
    ("Haswell", &[0x306c3, 0x306f2, 0x40651, 0x40661]),
    ("Broadwell", &[0x306d4, 0x40671, 0x406f1, 0x50662]),
    ("Skylake", &[0x406e3, 0x506e0]),
    ("Skylake server", &[0x50654]),
    ("Kaby/Coffee Lake", &[0x806e9, 0x906e9]),
    ("Comet Lake", &[0xa0652, 0xa0660]),
    ("Cannon Lake", &[0x60663]),
    ("Lakefield", &[0x806a1]),
    ("Ice Lake", &[0x606a6, 0x606c1, 0x706e5]),
    ("Tiger Lake", &[0x806c1, 0x806d1]),
    ("Rocket Lake", &[0xa0671]),
    ("Alder Lake", &[0x90672, 0x906a2]),
    ("Raptor Lake", &[0xb0671, 0xb06a2, 0xb06f2]),
    ("Bartlett Lake", &[0xd0670]),
    ("Sapphire Rapids", &[0x806f8]),
    ("Emerald Rapids", &[0xc06f2]),
    ("Granite Rapids", &[0xa06d1]),
    ("Meteor Lake", &[0xa06a4]),
    ("Arrow Lake", &[0xb0650, 0xc0652, 0xc0662]),
    ("Lunar Lake", &[0xb06d1]),
    ("Panther Lake", &[0xc06c3]),
    ("Wildcat Lake", &[0xd0651]),
    ("Bonnell/Saltwell", &[0x106c2, 0x20661, 0x20672, 0x30651, 0x30661]), // Diamondville to Cedarview
    ("Silvermont", &[0x30673, 0x406d8, 0x506a0, 0x506d1]), // Bay Trail, Avoton, Moorefield, SoFIA
    ("Airmont", &[0x406c3, 0x7065a]), // Braswell, Spreadtrum SC9853I
    ("Knights Landing", &[0x50670]),
    ("Goldmont", &[0x506c9, 0x506f1]),
    ("Goldmont Plus", &[0x706a1]),
    ("Tremont", &[0x90661, 0x906c0]), // Elkhart Lake, Jasper Lake
    ("Gracemont", &[0xb06e0]), // Alder Lake-N
    ("NetBurst", &[0xf34, 0xf41, 0xf62]), // Nocona, Cranford, Presler
];

#[rustfmt::skip]
const AMD: &[(&str, &[u32])] = &[
    ("K8", &[0xf4a, 0xf51, 0x10fc0, 0x20fb1, 0x40f12, 0x50ff3, 0x60fb1, 0x70ff1]),
    ("K10", &[0x100f21, 0x100f42, 0x100f52, 0x100f62, 0x100f80, 0x100f91, 0x100fa0]),
    ("Griffin", &[0x200f30]),
    ("Llano", &[0x300f10]),
    ("Bobcat", &[0x500f01, 0x500f10, 0x500f20]),
    ("Bulldozer", &[0x600f12, 0x600f20, 0x610f01, 0x610f31, 0x630f01, 0x630f81, 0x660f01, 0x670f00]),
    ("Jaguar", &[0x700f01, 0x720f61, 0x730f01]),
    ("Zen", &[0x800f11, 0x800f82, 0x810f10, 0x810f81, 0x820f01, 0x850f00]), // With Zen+
    ("Zen 2", &[0x830f10, 0x860f01, 0x860f81, 0x870f10]), // Rome, Renoir, Lucienne, Matisse
    ("Zen 2", &[0x840f70, 0x880f40, 0x890f02, 0x890f10, 0x8a0f00]), // 4700S, 4800S, Van Gogh, Mendocino
    ("Zen 3", &[0xa00f11, 0xa20f10, 0xa40f41, 0xa50f00]), // Milan, Vermeer, Rembrandt, Cezanne
    ("Zen 4", &[0xa10f11, 0xa10f81, 0xa60f12, 0xaa0f02]), // Genoa, Storm Peak, Raphael, Bergamo
    ("Zen 4", &[0xa70f41, 0xa70f52, 0xa70f80, 0xa70fc0]), // Phoenix, Hawk Point
    ("Zen 5", &[0xb00f21, 0xb00f81, 0xb10f10, 0xb40f40]), // Turin, Shimada Peak, Granite Ridge
    ("Zen 5", &[0xb20f40, 0xb60f00, 0xb60f80, 0xb70f00]), // Strix Point, Krackan Point, Strix Halo
];

const HYGON: &[(&str, &[u32])] = &[("Dhyana", &[0x900f02, 0x900f11, 0x900f22, 0x910f00])];

/// VIA's and Zhaoxin's. The first is also a Core 2's.
const CENTAUR: [u32; 5] = [0x6f1, 0x307b0, 0x40672, 0x507b3, 0x607b1];

fn cpu(vendor: &[u8; 12], signature: u32) -> Cpu {
    identify(vendor, 1, signature, &[0; 16])
}

#[test]
fn each_has_the_row_of_its_microarchitecture() {
    let mut misplaced = Vec::new();
    for (vendor, products) in [
        (b"GenuineIntel", INTEL),
        (b"AuthenticAMD", AMD),
        (b"HygonGenuine", HYGON),
    ] {
        for &(name, signatures) in products {
            for cpu in signatures.iter().map(|&signature| cpu(vendor, signature)) {
                if cpu.row().map(|row| row.microarchitecture) != Some(name) {
                    misplaced.push(format!("{cpu} is {name}"));
                }
            }
        }
    }
    assert!(misplaced.is_empty(), "{misplaced:#?}");
}

#[test]
fn another_vendors_cpu_borrows_no_row() {
    for signature in CENTAUR {
        assert_eq!(
            cpu(b"CentaurHauls", signature).irq_event(),
            IrqEvent::Unknown
        );
    }
}
