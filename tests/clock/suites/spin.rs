#[inline(always)]
pub fn spin() {
    // SAFETY: the loop changes only its own register and the flags.
    unsafe { std::arch::asm!("2: dec {0}", "jnz 2b", inout(reg) 1000_u64 => _, options(nostack)) };
}
