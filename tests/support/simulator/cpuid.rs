//! Posing as another CPU.

use std::arch::x86_64::{__cpuid_count, CpuidResult};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::Machine;

/// Functions that choose which instructions to run, and so must see the real CPU.
const FEATURE_DETECTION: [&str; 4] = ["std_detect", "cpu_features", "cpu_indicator", "_libc_"];

#[allow(unused_unsafe)] // The intrinsic is safe in newer versions of Rust.
pub fn real(leaf: u32, subleaf: u32) -> CpuidResult {
    // SAFETY: every x86-64 CPU has `cpuid`.
    unsafe { __cpuid_count(leaf, subleaf) }
}

/// The host's answer, with the machine's identity written over it.
pub fn posed(machine: &Machine, leaf: u32, subleaf: u32) -> CpuidResult {
    let with_bit = |word: u32, bit: u32, on: bool| word & !(1 << bit) | u32::from(on) << bit;
    let mut out = real(leaf, subleaf);
    match (leaf, subleaf) {
        (0, _) => [out.ebx, out.edx, out.ecx] = words(machine.vendor),
        (1, _) => {
            let family = machine.family.min(15) << 8 | machine.family.saturating_sub(15) << 20;
            out.eax = family | (machine.model & 15) << 4 | (machine.model >> 4) << 16;
            out.ecx = with_bit(out.ecx, 31, machine.guest);
        }
        (7, 0) => out.edx = with_bit(with_bit(out.edx, 14, machine.serialize), 15, machine.hybrid),
        (0x4000_0000..0x5000_0000, _) if !machine.guest => {
            [out.eax, out.ebx, out.ecx, out.edx] = [0; 4];
        }
        (0x8000_0002, _) => [out.eax, out.ebx, out.ecx, out.edx] = words("Simulated CPU"),
        (0x8000_0003 | 0x8000_0004, _) => [out.eax, out.ebx, out.ecx, out.edx] = [0; 4],
        _ => {}
    }
    out
}

fn words<const N: usize>(text: &str) -> [u32; N] {
    let byte = |at: usize| text.as_bytes().get(at).copied().unwrap_or(0);
    std::array::from_fn(|word| u32::from_le_bytes([0, 1, 2, 3].map(|i| byte(4 * word + i))))
}

/// Where an executable's functions hold `cpuid`, as distances from its entry point.
pub fn sites(executable: &Path) -> Arc<[u64]> {
    static KNOWN: Mutex<BTreeMap<PathBuf, Arc<[u64]>>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap();
    let sites = known.entry(executable.to_owned());
    Arc::clone(sites.or_insert_with(|| find_sites(executable).unwrap_or_default().into()))
}

fn find_sites(executable: &Path) -> Option<Vec<u64>> {
    let bytes = fs::read(executable).ok()?;
    let elf = object::File::parse(&*bytes).ok()?;
    let text = elf.section_by_name(".text")?;
    let mut sites = Vec::new();
    for function in elf.symbols().filter(|it| it.kind() == SymbolKind::Text) {
        let name = function.name().unwrap_or_default();
        let Ok(Some(code)) = text.data_range(function.address(), function.size()) else {
            continue;
        };
        if !code.windows(2).any(|pair| pair == [0x0f, 0xa2])
            || FEATURE_DETECTION.iter().any(|part| name.contains(part))
        {
            continue;
        }
        let instructions = Decoder::with_ip(64, code, function.address(), DecoderOptions::NONE);
        let found = instructions
            .into_iter()
            .filter(|it| it.mnemonic() == Mnemonic::Cpuid);
        sites.extend(found.map(|it| it.ip().wrapping_sub(elf.entry())));
    }
    Some(sites)
}
