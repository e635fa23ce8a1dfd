//! What must hold of the block translator's output for any input. The fuzz target shares this.

use iced_x86::{Decoder, DecoderOptions};

/// Returns how many bytes of code were generated.
pub fn check(source: &[u8]) -> usize {
    let generated = pmcount::__translator::translate_bytes(source);
    let generated = generated.unwrap_or_else(|| panic!("the copy of {source:02x?} did not fit"));
    // The translator decodes by AMD's rules, which also allow `lock mov cr0`.
    for instruction in Decoder::new(64, &generated, DecoderOptions::AMD) {
        assert!(
            !instruction.is_invalid(),
            "{source:02x?} became {generated:02x?}, which is invalid at {}",
            instruction.ip()
        );
    }
    generated.len()
}
