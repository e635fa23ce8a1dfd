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
pub(super) fn depends_on_cpu(code: &[u8], offsets: impl Iterator<Item = u64>) -> bool {
    // Setting up a decoder costs more than using it.
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    offsets
        .filter(|at| code.get(*at as usize..).is_some_and(may_be_optional))
        .any(|at| decoder.set_position(at as usize).is_ok() && is_optional(&decoder.decode()))
}

/// Spares decoding most instructions. An optional one has an escape, VEX or EVEX after its prefixes.
fn may_be_optional(instruction: &[u8]) -> bool {
    let opcode = instruction.iter().find(|byte| !is_prefix(**byte));
    matches!(opcode, Some(0x0f | 0x62 | 0xc4 | 0xc5))
}

fn is_prefix(byte: u8) -> bool {
    let is_rex = matches!(byte, 0x40..=0x4f);
    is_rex
        || matches!(
            byte,
            0x26 | 0x2e | 0x36 | 0x3e | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3
        )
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_optional_instruction_is_passed_over() {
        let escapes: [&[u8]; 7] = [
            &[],
            &[0x0f],
            &[0x0f, 0x38],
            &[0x66, 0x0f, 0x3a],
            &[0xc5, 0xf9],
            &[0xc4, 0xe2, 0x79],
            &[0x62, 0xf1, 0x7d, 0x48],
        ];
        let mut optional = 0;
        for escape in escapes {
            for [prefix, opcode] in (0..=u16::MAX).map(u16::to_le_bytes) {
                let code = [&[prefix], escape, &[opcode], &[0xc0; 8]].concat();
                let expected = is_optional(&Decoder::new(64, &code, DecoderOptions::NONE).decode());
                let found = depends_on_cpu(&code, [0].into_iter());
                assert_eq!(found, expected, "{code:02x?}");
                optional += usize::from(expected);
            }
        }
        assert!(optional > 100, "{optional}");
    }
}
