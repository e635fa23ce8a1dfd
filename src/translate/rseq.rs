//! Recognizing the way into a restartable sequence.
//!
//! The kernel restarts a sequence only at its original addresses, so a copy would not be atomic.
//! Before a sequence, code takes the address of its descriptor, or of its abort handler to fill one in.

use super::host::{Host, PAGE_BYTES, Trust};

/// `struct rseq_cs` has this size and alignment.
const DESCRIPTOR_BYTES: usize = 32;
/// The four bytes that the kernel demands before an abort handler, as glibc registers them.
const SIGNATURE: [u8; 4] = 0x5305_3053_u32.to_le_bytes();
/// A sequence is no longer than this, and no farther from the code that announces it.
const NEAR: u64 = 1 << 16;
/// Linux maps nothing below this.
const LOWEST_ADDRESS: u64 = 1 << 16;

/// Whether `constant`, which the instruction at `address` loads, belongs to a sequence.
pub(super) fn is_announced(host: &mut dyn Host, trust: Trust, address: u64, constant: u64) -> bool {
    let distance = constant.abs_diff(address);
    // Most constants are no addresses, and asking the kernel about each would be slow.
    if constant < LOWEST_ADDRESS || distance > i32::MAX as u64 {
        return false;
    }
    let follows_signature = |host: &mut dyn Host| {
        let mut before = [0; SIGNATURE.len()];
        let start = constant - before.len() as u64;
        let is_within_reach = match trust {
            Trust::Fixed => distance < NEAR && constant % PAGE_BYTES >= before.len() as u64,
            Trust::Revocable | Trust::Checked => [start, constant]
                .iter()
                .all(|it| it / PAGE_BYTES == address / PAGE_BYTES),
        };
        is_within_reach && host.read_code(start, trust, &mut before) && before == SIGNATURE
    };
    is_descriptor(host, address, constant) || follows_signature(host)
}

fn is_descriptor(host: &mut dyn Host, address: u64, constant: u64) -> bool {
    let mut words = [[0; 8]; DESCRIPTOR_BYTES / 8];
    if !constant.is_multiple_of(DESCRIPTOR_BYTES as u64)
        || !host.read_data(constant, words.as_flattened_mut())
    {
        return false;
    }
    let [version_and_flags, start, length, abort] = words.map(u64::from_le_bytes);
    // The version is 0, and three flags were ever defined.
    version_and_flags & !(0b111 << 32) == 0
        && start.abs_diff(address) < NEAR
        && (1..NEAR).contains(&length)
        && abort.abs_diff(address) <= i32::MAX as u64
        && abort.wrapping_sub(start) >= length
}
