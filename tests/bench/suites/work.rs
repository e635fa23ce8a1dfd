//! Work of a known length. A benchmark's name ends in the mean of the instructions that it spins.

/// Runs exactly that many instructions, if it is even, and four more for the call.
#[inline(never)]
pub fn spin(instructions: u64) {
    // SAFETY: the loop changes only its own register and the flags.
    unsafe {
        std::arch::asm!("2:", "sub {0}, 2", "jg 2b", inout(reg) instructions => _, options(nostack));
    }
}
