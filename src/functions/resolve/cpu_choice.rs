//! Recognizing machine code that was chosen for the CPU.

use iced_x86::{CpuidFeature, Decoder, DecoderOptions, EncodingKind, Instruction, Mnemonic};

/// Extensions that code tests for, and whether this build could take each for granted instead.
const EXTENSIONS: [(CpuidFeature, bool); 10] = [
    (CpuidFeature::SSSE3, cfg!(target_feature = "ssse3")),
    (CpuidFeature::SSE4_1, cfg!(target_feature = "sse4.1")),
    (CpuidFeature::SSE4_2, cfg!(target_feature = "sse4.2")),
    (CpuidFeature::POPCNT, cfg!(target_feature = "popcnt")),
    (CpuidFeature::AES, cfg!(target_feature = "aes")),
    (CpuidFeature::PCLMULQDQ, cfg!(target_feature = "pclmulqdq")),
    (CpuidFeature::SHA, cfg!(target_feature = "sha")),
    (CpuidFeature::ADX, cfg!(target_feature = "adx")),
    (CpuidFeature::AVX2, cfg!(target_feature = "avx2")),
    (CpuidFeature::CPUID, false),
];

/// Whether an instruction at one of these offsets asks what the CPU is, or may run only after asking.
pub(super) fn depends_on_cpu(code: &[u8], mut offsets: impl Iterator<Item = u64>) -> bool {
    // Setting up a decoder costs more than using it.
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    offsets.any(|at| decoder.set_position(at as usize).is_ok() && is_optional(&decoder.decode()))
}

fn is_optional(instruction: &Instruction) -> bool {
    let is_tested_for = |needed: &CpuidFeature| EXTENSIONS.contains(&(*needed, false));
    match instruction.encoding() {
        EncodingKind::VEX if !cfg!(target_feature = "avx") => true,
        EncodingKind::EVEX => !cfg!(target_feature = "avx512f"),
        _ => instruction.cpuid_features().iter().any(is_tested_for),
    }
}

/// The addresses that `code` loads, given that it lies at `address`.
pub(super) fn addresses_taken(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE)
        .into_iter()
        .filter(|it| it.mnemonic() == Mnemonic::Lea && it.is_ip_rel_memory_operand())
        .map(|it| it.ip_rel_memory_address())
}
