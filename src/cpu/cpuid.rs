//! Reads a CPU's identity from the `cpuid` instruction.

use raw_cpuid::{CpuIdReader, CpuIdResult};

use super::identity::Cpu;
use super::table::Vendor;

const LEAF_VENDOR: u32 = 0;
const LEAF_SIGNATURE: u32 = 1;
const LEAF_FEATURES: u32 = 7;
const LEAF_EXTENDED: u32 = 0x8000_0000;
const LEAVES_BRAND: [u32; 3] = [0x8000_0002, 0x8000_0003, 0x8000_0004];

const SIGNATURE_ECX_HYPERVISOR: u32 = 1 << 31;
const FEATURES_EDX_SERIALIZE: u32 = 1 << 14;
const FEATURES_EDX_HYBRID: u32 = 1 << 15;

impl Cpu {
    /// Asks the CPU that this thread is on.
    pub fn detect() -> Self {
        identify(raw_cpuid::CpuIdReaderNative)
    }
}

// The leaves are decoded here because raw-cpuid has no accessor for the two feature bits, and its
// string and family accessors trust values that a hypervisor is free to make up.
pub(super) fn identify(cpuid: impl CpuIdReader) -> Cpu {
    let CpuIdResult {
        eax: last_leaf,
        ebx,
        ecx,
        edx,
    } = cpuid.cpuid1(LEAF_VENDOR);
    let vendor_id = text([ebx, edx, ecx]);
    let signature = cpuid.cpuid1(LEAF_SIGNATURE);
    let (family, model) = family_and_model(signature.eax);
    // Past its last leaf, an Intel CPU answers with another leaf's data.
    let features = match last_leaf >= LEAF_FEATURES {
        true => cpuid.cpuid1(LEAF_FEATURES).edx,
        false => 0,
    };
    Cpu {
        vendor: match vendor_id.as_str() {
            "GenuineIntel" => Vendor::Intel,
            "AuthenticAMD" => Vendor::Amd,
            "HygonGenuine" => Vendor::Hygon,
            _ => Vendor::Other,
        },
        vendor_id,
        brand: brand(&cpuid),
        family,
        model,
        is_guest: signature.ecx & SIGNATURE_ECX_HYPERVISOR != 0,
        is_hybrid: features & FEATURES_EDX_HYBRID != 0,
        has_serialize: features & FEATURES_EDX_SERIALIZE != 0,
    }
}

fn family_and_model(signature: u32) -> (u16, u8) {
    let nibble = |shift: u32| (signature >> shift) as u8 & 0xf;
    let family = match nibble(8) {
        0xf => 0xf + u16::from((signature >> 20) as u8),
        base => u16::from(base),
    };
    let high_model = if family >= 6 { nibble(16) } else { 0 };
    (family, high_model << 4 | nibble(4))
}

fn brand(cpuid: &impl CpuIdReader) -> String {
    if cpuid.cpuid1(LEAF_EXTENDED).eax < LEAVES_BRAND[2] {
        return String::new();
    }
    let leaves = LEAVES_BRAND.into_iter().map(|leaf| cpuid.cpuid1(leaf));
    text(leaves.flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx]))
}

/// The printable ASCII in these registers, up to the first NUL.
fn text(registers: impl IntoIterator<Item = u32>) -> String {
    let bytes = registers.into_iter().flat_map(u32::to_le_bytes);
    let printable = bytes
        .take_while(|&byte| byte != 0)
        .filter(|byte| (b' '..=b'~').contains(byte));
    // What is allocated must not depend on the CPU, or later counts of `malloc` would.
    let mut text = String::with_capacity(LEAVES_BRAND.len() * size_of::<CpuIdResult>());
    text.extend(printable.skip_while(|&byte| byte == b' ').map(char::from));
    text.truncate(text.trim_end().len());
    text
}
