//! The one CPU that a portable run sees: a Haswell with just the features of x86-64-v3. On a machine
//! that lacks one of them, it is a Nehalem with those of x86-64-v2.

use std::sync::LazyLock;

use raw_cpuid::cpuid;

use super::instruction::{CPUID, MAX_LENGTH, XGETBV};
use super::registers::Registers;

/// FPU to SSE2. The kernel passes the same word as `AT_HWCAP`.
pub(crate) const BASIC_FEATURES: u32 = 0x078b_fbfd;
/// SSE3, SSSE3, CMPXCHG16B, SSE4.1, SSE4.2 and POPCNT.
const V2_FEATURES: u32 = 1 | 1 << 9 | 1 << 13 | 1 << 19 | 1 << 20 | 1 << 23;
/// FMA, MOVBE, XSAVE, OSXSAVE, AVX and F16C.
const V3_FEATURES: u32 = 1 << 12 | 1 << 22 | 1 << 26 | 1 << 27 | 1 << 28 | 1 << 29;
/// BMI1, AVX2 and BMI2.
const V3_EXTENDED_FEATURES: u32 = 1 << 3 | 1 << 5 | 1 << 8;
const LZCNT: u32 = 1 << 5;
/// The registers of x87, SSE and AVX, as `xsave` numbers them.
const V3_STATE: u32 = 0b111;
/// What `xsave` writes on a CPU with AVX-512 and protection keys, rounded up.
const XSAVE_BYTES: u32 = 2752;

#[derive(Clone, Copy, PartialEq)]
enum Level {
    V2,
    /// The real `xsave` runs, and may save registers that the pose does not show. So the size of its
    /// area is never given as less than the real one.
    V3 {
        xsave_bytes: u32,
    },
}

static LEVEL: LazyLock<Option<Level>> = LazyLock::new(|| {
    let has = |word: u32, bits| word & bits == bits;
    // The standard library also checks that the kernel saves the registers of AVX.
    let is_v3 = is_x86_feature_detected!("avx2")
        && has(cpuid!(1).ecx, V3_FEATURES)
        && has(cpuid!(7, 0).ebx, V3_EXTENDED_FEATURES)
        && has(cpuid!(0x8000_0001_u32).ecx, LZCNT);
    has(cpuid!(1).ecx, V2_FEATURES).then(|| match is_v3 {
        true => Level::V3 {
            xsave_bytes: cpuid!(0xd, 0).ebx.max(XSAVE_BYTES),
        },
        false => Level::V2,
    })
});

impl Level {
    fn name(self) -> &'static str {
        match self {
            Self::V2 => "x86-64-v2",
            Self::V3 { .. } => "x86-64-v3",
        }
    }
}

/// The name of the fixed CPU, or `None` if this machine is too old for either.
pub(crate) fn name() -> Option<&'static str> {
    LEVEL.map(Level::name)
}

/// If the instruction at `rip` asks about the CPU, does to the registers what it would do on the fixed
/// one. `bytes` start with that instruction.
pub(crate) fn answer(registers: &mut Registers, bytes: &[u8; MAX_LENGTH]) -> bool {
    let (level, selector) = (LEVEL.unwrap_or(Level::V2), registers.rcx as u32);
    if bytes.starts_with(&CPUID) {
        let answer = leaf(level, registers.rax as u32, selector).map(u64::from);
        [registers.rax, registers.rbx, registers.rcx, registers.rdx] = answer;
        registers.rip += CPUID.len() as u64;
    } else if level != Level::V2 && selector == 0 && bytes.starts_with(&XGETBV) {
        (registers.rax, registers.rdx) = (V3_STATE.into(), 0);
        registers.rip += XGETBV.len() as u64;
    } else {
        return false;
    }
    true
}

/// `eax`, `ebx`, `ecx` and `edx`.
fn leaf(level: Level, number: u32, subleaf: u32) -> [u32; 4] {
    const DATA: u32 = 1;
    const CODE: u32 = 2;
    const UNIFIED: u32 = 3;
    let text = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes.as_chunks().0[at]);
    // The signatures are those of family 6, models 26 and 60.
    let (last_leaf, signature, features, lzcnt) = match level {
        Level::V2 => (4, 0x0001_06a5, V2_FEATURES, 0),
        Level::V3 { .. } => (0xd, 0x0003_06c3, V2_FEATURES | V3_FEATURES, LZCNT),
    };
    match (number, subleaf, level) {
        (0, ..) => [
            last_leaf,
            text(b"Genu", 0),
            text(b"ntel", 0),
            text(b"ineI", 0),
        ],
        // One thread, and lines of 64 bytes.
        (1, ..) => [signature, 0x0001_0800, features, BASIC_FEATURES],
        // The caches are in leaf 4.
        (2, ..) => [0xff01, 0, 0, 0],
        (4, 0, _) => cache(DATA, 1, 8, 32),
        (4, 1, _) => cache(CODE, 1, 4, 32),
        (4, 2, _) => cache(UNIFIED, 2, 8, 256),
        (4, 3, _) => cache(UNIFIED, 3, 16, 8192),
        (7, 0, Level::V3 { .. }) => [0, V3_EXTENDED_FEATURES, 0, 0],
        (0xd, 0, Level::V3 { xsave_bytes }) => [V3_STATE, xsave_bytes, xsave_bytes, 0],
        // The size and the offset of AVX's registers in that area.
        (0xd, 2, Level::V3 { .. }) => [256, 576, 0, 0],
        (0x8000_0000, ..) => [0x8000_0008, 0, 0, 0],
        // LAHF; then SYSCALL, no-execute pages, RDTSCP and 64-bit mode.
        (0x8000_0001, ..) => [0, 0, 1 | lzcnt, 1 << 11 | 1 << 20 | 1 << 27 | 1 << 29],
        (0x8000_0002..=0x8000_0004, ..) => {
            let brand = format!(
                "{:\0<48}",
                format!("pmcount portable CPU ({})", level.name())
            );
            std::array::from_fn(|at| {
                text(brand.as_bytes(), 4 * (number - 0x8000_0002) as usize + at)
            })
        }
        // The second-level cache once more.
        (0x8000_0006, ..) => [0, 0, 0x0100_6040, 0],
        // The bits of a virtual and of a physical address.
        (0x8000_0008, ..) => [48 << 8 | 40, 0, 0, 0],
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
    use raw_cpuid::{CpuId, CpuIdReader, CpuIdResult};

    use super::Level;

    fn read(level: Level) -> CpuId<impl CpuIdReader> {
        CpuId::with_cpuid_fn(move |number, subleaf| {
            let [eax, ebx, ecx, edx] = super::leaf(level, number, subleaf);
            CpuIdResult { eax, ebx, ecx, edx }
        })
    }

    #[test]
    fn another_reader_of_cpuid_sees_a_haswell() {
        let cpu = read(Level::V3 { xsave_bytes: 3000 });
        let features = cpu.get_feature_info().unwrap();
        assert_eq!((features.family_id(), features.model_id()), (6, 60));
        assert!(features.has_avx() && features.has_fma() && features.has_oxsave());
        assert!(features.has_movbe() && features.has_f16c() && !features.has_rdrand());
        let extended = cpu.get_extended_feature_info().unwrap();
        assert!(extended.has_avx2() && extended.has_bmi1() && extended.has_bmi2());
        assert!(!extended.has_avx512f() && !extended.has_fsgsbase());
        let state = cpu.get_extended_state_info().unwrap();
        assert_eq!(state.xsave_area_size_enabled_features(), 3000);
        assert!(state.xcr0_supports_avx_256() && !state.has_xsavec());
    }

    #[test]
    fn another_reader_of_cpuid_sees_a_nehalem() {
        let cpu = read(Level::V2);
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
