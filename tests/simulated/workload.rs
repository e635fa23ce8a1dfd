//! Regions whose counts are known.

use std::arch::asm;

/// Exactly `N` instructions, none of them a branch.
#[inline(always)]
pub fn nops<const N: usize>() {
    // SAFETY: `nop` does nothing.
    unsafe { asm!(".rept {n}", "nop", ".endr", n = const N, options(nostack, preserves_flags)) };
}

/// Exactly `2 * ROUNDS + 1` instructions, of which `ROUNDS` are branches.
#[inline(always)]
pub fn spin<const ROUNDS: u32>() {
    // SAFETY: the loop changes only the flags and the register that it declares.
    unsafe {
        asm!("mov ecx, {n}", "2: dec ecx", "jnz 2b", n = const ROUNDS, out("ecx") _, options(nostack))
    };
}

/// Memory that has never been touched, so that each page costs one fault.
pub struct FreshPages {
    start: *mut u8,
    pages: usize,
}

impl FreshPages {
    const SIZE: usize = 4096;

    /// The memory is never unmapped.
    pub fn new(pages: usize) -> Self {
        let (protection, flags) = (libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping aliases nothing.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                pages * Self::SIZE,
                protection,
                flags,
                -1,
                0,
            )
        };
        assert_ne!(start, libc::MAP_FAILED);
        Self {
            start: start.cast(),
            pages,
        }
    }

    #[inline(never)]
    pub fn touch(self) {
        for page in 0..self.pages {
            // SAFETY: the address is inside the mapping.
            unsafe { self.start.add(page * Self::SIZE).write_volatile(1) };
        }
    }
}

/// Runs `child` in a forked process, and returns how that ended.
pub fn in_forked_child(child: impl FnOnce()) -> std::process::ExitStatus {
    use std::os::unix::process::ExitStatusExt;
    let mut status = 0;
    // SAFETY: trials that fork have one thread, and the child never returns from here.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child));
            libc::_exit(outcome.is_err().into());
        }
        assert_eq!(libc::waitpid(pid, &mut status, 0), pid);
    }
    std::process::ExitStatus::from_raw(status)
}
