//! Code whose instruction and branch counts are known, whatever the compiler does around it.

/// Exactly `N` instructions, none of them a branch.
#[inline(always)]
pub fn nops<const N: usize>() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: `nop` does nothing.
    unsafe {
        std::arch::asm!(".rept {n}", "nop", ".endr", n = const N, options(nostack, preserves_flags))
    };
}

/// How many instructions `spin` runs. It runs one branch a turn.
pub const fn spin_instructions(turns: u64) -> u64 {
    2 * turns
}

/// A loop of two instructions. Loading its counter takes a few more.
#[inline(always)]
pub fn spin(turns: u64) {
    assert!(turns > 0);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: changes only its own register and the flags.
    unsafe {
        std::arch::asm!("2:", "dec {0}", "jnz 2b", inout(reg) turns => _, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: changes only its own register and the flags.
    unsafe {
        std::arch::asm!("2:", "subs {0}, {0}, #1", "b.ne 2b", inout(reg) turns => _, options(nostack));
    }
}
