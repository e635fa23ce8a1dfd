//! The one CPU that a portable run sees: a Nehalem, the first with all of x86-64-v2.
//!
//! It has no `xsave`, so no program sizes a buffer by these answers for state that the real CPU saves.

use crate::sys::trace::Registers;

/// FPU to SSE2. The kernel passes the same word as `AT_HWCAP`.
pub(super) const BASIC_FEATURES: u32 = 0x078b_fbfd;
/// SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2 and POPCNT.
const LATER_FEATURES: u32 = 1 | 1 << 9 | 1 << 13 | 1 << 19 | 1 << 20 | 1 << 23;
const BRAND: &[u8; 48] = b"pmcount portable CPU (x86-64-v2)\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

pub(super) fn is_possible() -> bool {
    is_x86_feature_detected!("sse4.2") && is_x86_feature_detected!("popcnt")
}

/// Does to the registers what `cpuid` would.
pub(super) fn answer_cpuid(registers: &mut Registers) {
    let answer = leaf(registers.rax as u32, registers.rcx as u32).map(u64::from);
    [registers.rax, registers.rbx, registers.rcx, registers.rdx] = answer;
}

/// `eax`, `ebx`, `ecx` and `edx`.
fn leaf(number: u32, subleaf: u32) -> [u32; 4] {
    const DATA: u32 = 1;
    const CODE: u32 = 2;
    const UNIFIED: u32 = 3;
    let text = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes.as_chunks().0[at]);
    match (number, subleaf) {
        (0, _) => [4, text(b"Genu", 0), text(b"ntel", 0), text(b"ineI", 0)],
        // Family 6, model 26. One thread, and lines of 64 bytes.
        (1, _) => [0x0001_06a5, 0x0001_0800, LATER_FEATURES, BASIC_FEATURES],
        // The caches are in leaf 4.
        (2, _) => [0xff01, 0, 0, 0],
        (4, 0) => cache(DATA, 1, 8, 32),
        (4, 1) => cache(CODE, 1, 4, 32),
        (4, 2) => cache(UNIFIED, 2, 8, 256),
        (4, 3) => cache(UNIFIED, 3, 16, 8192),
        (0x8000_0000, _) => [0x8000_0008, 0, 0, 0],
        // LAHF; then SYSCALL, no-execute pages, RDTSCP and 64-bit mode.
        (0x8000_0001, _) => [0, 0, 1, 1 << 11 | 1 << 20 | 1 << 27 | 1 << 29],
        (0x8000_0002..=0x8000_0004, _) => {
            std::array::from_fn(|at| text(BRAND, 4 * (number - 0x8000_0002) as usize + at))
        }
        // The second-level cache once more.
        (0x8000_0006, _) => [0, 0, 0x0100_6040, 0],
        // The bits of a virtual and of a physical address.
        (0x8000_0008, _) => [48 << 8 | 40, 0, 0, 0],
        _ => [0; 4],
    }
}

fn cache(kind: u32, level: u32, ways: u32, kibibytes: u32) -> [u32; 4] {
    const LINE_BYTES: u32 = 64;
    const SELF_INITIALIZING: u32 = 1 << 8;
    let sets = kibibytes * 1024 / ways / LINE_BYTES;
    [
        kind | level << 5 | SELF_INITIALIZING,
        (ways - 1) << 22 | (LINE_BYTES - 1),
        sets - 1,
        0,
    ]
}

#[cfg(test)]
mod tests {
    use raw_cpuid::{CpuId, CpuIdResult};

    #[test]
    fn another_reader_of_cpuid_sees_a_nehalem() {
        let cpu = CpuId::with_cpuid_fn(|number, subleaf| {
            let [eax, ebx, ecx, edx] = super::leaf(number, subleaf);
            CpuIdResult { eax, ebx, ecx, edx }
        });
        assert_eq!(cpu.get_vendor_info().unwrap().as_str(), "GenuineIntel");
        let features = cpu.get_feature_info().unwrap();
        assert_eq!((features.family_id(), features.model_id()), (6, 26));
        assert!(features.has_sse42() && features.has_popcnt() && features.has_sse2());
        assert!(!features.has_avx() && !features.has_oxsave() && !features.has_rdrand());
        let caches = cpu.get_cache_parameters().unwrap();
        let sizes =
            caches.map(|it| (it.associativity() * it.coherency_line_size() * it.sets()) >> 10);
        assert_eq!(Vec::from_iter(sizes), [32, 32, 256, 8192]);
    }
}
