//! What the stepper asks of the kernel about signals.

use crate::sys::os::raw::{MASK_BYTES, Mask, mask_of, syscall};

/// The bit of `rflags` that makes the CPU trap after each instruction.
pub(super) const TRAP_FLAG: i64 = 1 << 8;
/// SIGTRAP in a signal mask.
pub(super) const TRAP_BIT: Mask = mask_of(&[libc::SIGTRAP]);

/// Whether the program passed a pointer to `words` words that can be read, or written.
///
/// # Safety
/// Every signal must be blocked already. With `write`, the program must have asked for the words to be
/// overwritten.
pub(super) unsafe fn is_accessible(address: u64, words: u64, write: bool) -> bool {
    (0..words).all(|word| {
        let address = address.wrapping_add(word * MASK_BYTES);
        let (read_from, write_to) = if write { (0, address) } else { (address, 0) };
        // SAFETY: the caller's promise.
        unsafe {
            syscall(
                libc::SYS_rt_sigprocmask,
                [libc::SIG_BLOCK as u64, read_from, write_to, MASK_BYTES],
            )
        }
        .is_ok()
    })
}

/// False inside a handler whose alternate stack has too little left for ours.
pub(super) fn has_room_for_a_signal() -> bool {
    const AT_MINSIGSTKSZ: libc::c_ulong = 51;
    const HANDLER_BYTES: usize = 4096;

    let mut stack = libc::stack_t {
        ss_sp: std::ptr::null_mut(),
        ss_flags: 0,
        ss_size: 0,
    };
    // SAFETY: `stack` is writable, nothing is changed, and `getauxval` takes no pointer.
    let frame_bytes = unsafe {
        let _ = syscall(libc::SYS_sigaltstack, [0, &raw mut stack as u64, 0, 0]);
        libc::getauxval(AT_MINSIGSTKSZ) as usize
    };
    let room = (&raw const stack).addr().wrapping_sub(stack.ss_sp.addr());
    stack.ss_flags & libc::SS_ONSTACK == 0 || room > frame_bytes.max(4096) + HANDLER_BYTES
}
