use super::IrqEvent::{Candidate, CountsSomethingElse, Listed, Tested, Unknown};
use super::table::Vendor;
use super::*;

#[cfg(has_cpuid)]
mod real_cpus;

fn cpu(vendor: Vendor, family: u16, model: u8) -> Cpu {
    Cpu {
        vendor,
        family,
        model,
        ..Cpu::default()
    }
}

/// Expands hex numbers and ranges, as in `0F 20-2F`.
fn models(list: &str) -> impl Iterator<Item = u8> {
    let hex = |digits| u8::from_str_radix(digits, 16).unwrap();
    list.split(' ').flat_map(move |item| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        hex(first)..=hex(last)
    })
}

#[rustfmt::skip]
const EXPECTED: &[(Vendor, u16, &str, IrqEvent)] = &[
    (Vendor::Intel, 6, "0F 16 17 1D 1C 26 27 35 36", Listed(0x00c8)),
    (Vendor::Intel, 6, "1A 1E 1F 2E 25 2C 2F", Candidate(0x011d)),
    (Vendor::Intel, 6, "2A 2D 3A 3E 3C 3F 45 46", Tested(0x01cb)),
    (Vendor::Intel, 6, "4E 5E 8E 9E A5 A6 55 8F CF AD AE 5C 5F 7A 86 96 9C", Listed(0x01cb)),
    (Vendor::Intel, 6, "3D 47 4F 56 66 8A 9D 7D 7E 6A 6C 8C 8D A7 97 9A B7 BA BF", Candidate(0x01cb)),
    (Vendor::Intel, 6, "D7 AA AC B5 BD C5 C6 CC E5 D5 BE AF B6 DD", Candidate(0x01cb)),
    (Vendor::Intel, 15, "00-FF", Unknown),
    (Vendor::Intel, 18, "01 03", Candidate(0x01cb)),
    (Vendor::Intel, 19, "01", Candidate(0x01cb)),
    (Vendor::Amd, 0x0f, "00-FF", Listed(0x00cf)),
    (Vendor::Amd, 0x10, "00-FF", Listed(0x00cf)),
    (Vendor::Amd, 0x11, "00-FF", Listed(0x00cf)),
    (Vendor::Amd, 0x12, "00-FF", Listed(0x00cf)),
    (Vendor::Amd, 0x14, "00-FF", Listed(0x00cf)),
    (Vendor::Amd, 0x15, "00-FF", Listed(0x00cf)),
    (Vendor::Amd, 0x16, "00-FF", Listed(0x00cf)),
    (Vendor::Amd, 0x17, "00-2F 50-5F", Tested(0x002c)),
    (Vendor::Amd, 0x17, "30-4F 60-7F 84 90-91 A0-AF", Listed(0x002c)),
    (Vendor::Amd, 0x19, "00-AF", Listed(0x002c)),
    (Vendor::Amd, 0x1a, "00-2F 40-AF C0-EF", Listed(0x002c)),
    (Vendor::Hygon, 0x18, "00-FF", Candidate(0x002c)),
];

const COUNTS_STALLS: &str = "37 4A 4C 4D 5A 5D 57 85 75";

#[test]
fn every_known_model_has_its_irq_event() {
    for &(vendor, family, list, expected) in EXPECTED {
        for cpu in models(list).map(|model| cpu(vendor, family, model)) {
            assert!(cpu.row().is_some(), "{cpu:?}");
            assert_eq!(cpu.irq_event(), expected, "{cpu:?}");
        }
    }
    for model in models(COUNTS_STALLS) {
        let event = cpu(Vendor::Intel, 6, model).irq_event();
        assert!(
            matches!(event, CountsSomethingElse { config: 0x01cb, meaning } if meaning.contains("RS_FULL_STALL")),
            "{model:#x}: {event:?}"
        );
    }
}

#[test]
fn rows_do_not_overlap_and_cover_no_other_model() {
    let mut covered = 0;
    for vendor in [Vendor::Intel, Vendor::Amd, Vendor::Hygon, Vendor::Other] {
        for (family, model) in (0..0x20).flat_map(|family| (0..=255).map(move |m| (family, m))) {
            let rows = table::rows(vendor)
                .iter()
                .filter(|row| row.covers(family, model))
                .count();
            assert!(rows <= 1, "{vendor:?} {family:#x} {model:#x}");
            covered += rows;
        }
    }
    let lists = EXPECTED
        .iter()
        .map(|&(_, _, list, _)| list)
        .chain([COUNTS_STALLS]);
    assert_eq!(covered, lists.flat_map(models).count());
}

#[test]
fn an_unlisted_model_gets_a_candidate_at_most() {
    assert_eq!(cpu(Vendor::Intel, 6, 0xfe).irq_event(), Candidate(0x01cb));
    assert_eq!(cpu(Vendor::Intel, 20, 0x5e).irq_event(), Candidate(0x01cb));
    assert_eq!(cpu(Vendor::Amd, 0x1a, 0x30).irq_event(), Candidate(0x002c));
    assert_eq!(cpu(Vendor::Amd, 0x1b, 0).irq_event(), Candidate(0x002c));
    assert_eq!(cpu(Vendor::Amd, 0x13, 0).irq_event(), Unknown);
    assert_eq!(cpu(Vendor::Other, 6, 0x5e).irq_event(), Unknown);
}

#[test]
fn r0420_is_for_zen_only() {
    for (vendor, family, expected) in [
        (Vendor::Amd, 0x17, Tested(0x0420)),
        (Vendor::Amd, 0x19, Candidate(0x0420)),
        (Vendor::Hygon, 0x18, Candidate(0x0420)),
        (Vendor::Amd, 0x16, Unknown),
        (Vendor::Intel, 0x17, Unknown),
        (Vendor::Other, 0x17, Unknown),
    ] {
        let cpu = cpu(vendor, family, 1);
        assert_eq!(cpu.r0420_event(), expected, "{cpu:?}");
        assert_eq!(cpu.is_zen(), expected != Unknown, "{cpu:?}");
    }
}

#[test]
fn only_atom_servers_overcount_iret() {
    let affected = (0..=255).filter(|&model| cpu(Vendor::Intel, 6, model).overcounts_iret());
    assert!(affected.eq(models("4D 5F 86 AF DD")));
    assert!(!cpu(Vendor::Amd, 0x19, 0xaf).overcounts_iret());
}

#[test]
fn a_cpu_without_cpuid_is_still_named() {
    assert!(Cpu::default().to_string().contains(std::env::consts::ARCH));
}

#[cfg(has_cpuid)]
mod decoding {
    use raw_cpuid::CpuIdResult;

    use super::*;

    /// A CPU with every feature bit set, whose brand is the same 16 bytes three times.
    pub fn identify(vendor: &[u8; 12], last_leaf: u32, signature: u32, brand: &[u8; 16]) -> Cpu {
        let word =
            |bytes: &[u8], i: usize| u32::from_le_bytes(bytes[4 * i..][..4].try_into().unwrap());
        cpuid::identify(|leaf, _| {
            let [eax, ebx, ecx, edx] = match leaf {
                0 => [last_leaf, word(vendor, 0), word(vendor, 2), word(vendor, 1)],
                1 => [signature, 0, 1 << 31, 0],
                7 => [0, 0, 0, 3 << 14],
                0x8000_0000 => [0x8000_0004, 0, 0, 0],
                _ => [0, 1, 2, 3].map(|i| word(brand, i)),
            };
            CpuIdResult { eax, ebx, ecx, edx }
        })
    }

    #[test]
    fn signatures_give_family_and_model() {
        for (vendor, signature, name) in [
            (
                b"GenuineIntel",
                0x0005_06e3,
                "GenuineIntel family 0x6 model 0x5e, Skylake",
            ),
            (
                b"GenuineIntel",
                0x0040_0f10,
                "GenuineIntel family 0x13 model 0x1, Diamond Rapids",
            ),
            (
                b"AuthenticAMD",
                0x00a2_0f10,
                "AuthenticAMD family 0x19 model 0x21, Zen 3",
            ),
            (
                b"HygonGenuine",
                0x0090_0f01,
                "HygonGenuine family 0x18 model 0x0, Dhyana",
            ),
            (
                b"  Shanghai  ",
                0x0001_07b5,
                "Shanghai family 0x7 model 0x1b",
            ),
            (
                b"AuthenticAMD",
                u32::MAX,
                "AuthenticAMD family 0x10e model 0xff",
            ),
        ] {
            assert_eq!(identify(vendor, 7, signature, &[0; 16]).to_string(), name);
        }
    }

    #[test]
    fn the_brand_is_cleaned_for_printing() {
        let cpu = identify(b"GenuineIntel", 7, 0x0005_06e3, b"  Xeon\x1b\xff 9\n\0junk");
        assert_eq!(
            cpu.to_string(),
            "Xeon 9 (GenuineIntel family 0x6 model 0x5e, Skylake)"
        );
    }

    #[test]
    fn features_come_only_from_leaves_that_exist() {
        for (last_leaf, present) in [(7, true), (6, false)] {
            let cpu = identify(b"GenuineIntel", last_leaf, 0x0009_0672, &[0; 16]);
            assert_eq!((cpu.is_hybrid, cpu.has_serialize), (present, present));
            assert!(cpu.is_guest);
        }
    }

    #[test]
    #[cfg(has_perf)]
    fn detection_agrees_with_the_kernel() {
        let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap();
        let field = |name: &str| {
            let mut fields = cpuinfo.lines().filter_map(|line| line.split_once(':'));
            fields.find(|(key, _)| key.trim() == name).unwrap().1.trim()
        };
        let cpu = Cpu::detect();
        assert_eq!(cpu.vendor_id, field("vendor_id"));
        assert_eq!(cpu.family.to_string(), field("cpu family"));
        assert_eq!(cpu.model.to_string(), field("model"));
        assert_eq!(
            cpu.is_guest,
            field("flags").split(' ').any(|flag| flag == "hypervisor")
        );
    }
}
