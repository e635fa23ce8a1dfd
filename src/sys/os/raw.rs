//! System calls that leave `errno` alone, as signal handlers and the translator must.

use std::arch::asm;
use std::ffi::{c_int, c_long};

use super::errno::Errno;

/// The kernel's set of signals: bit `n - 1` is signal `n`.
pub(crate) type Mask = u64;
pub(crate) const MASK_BYTES: u64 = size_of::<Mask>() as u64;

pub(crate) const fn mask_of(signals: &[c_int]) -> Mask {
    match signals {
        [] => 0,
        [first, others @ ..] => 1 << (*first - 1) | mask_of(others),
    }
}

/// # Safety
/// The call must be harmless with these arguments.
pub(crate) unsafe fn syscall<const N: usize>(
    number: c_long,
    given: [u64; N],
) -> Result<u64, Errno> {
    let mut arguments = [0; 6];
    arguments[..N].copy_from_slice(&given);
    let result: i64;
    // SAFETY: the caller's promise. The instruction itself changes only the registers named.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            out("rcx") _, out("r11") _,
            options(nostack),
        );
    }
    u64::try_from(result).map_err(|_| Errno(-result as i32))
}

/// The kernel's `struct sigaction`, which differs from libc's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Action {
    pub handler: usize,
    pub flags: u64,
    pub restorer: usize,
    pub mask: Mask,
}

impl Action {
    pub const DEFAULT: Self = Self {
        handler: libc::SIG_DFL,
        flags: 0,
        restorer: 0,
        mask: 0,
    };
}

/// Returns the signal's action as it was.
///
/// # Safety
/// `new` must be an action that the kernel or the program gave.
pub(crate) unsafe fn swap_action(signal: c_int, new: Option<&Action>) -> Result<Action, Errno> {
    let mut old = Action::DEFAULT;
    let new = new.map_or(0, |action| &raw const *action as u64);
    // SAFETY: both pointers are null or to live actions, and the caller vouches for the handler.
    unsafe {
        syscall(
            libc::SYS_rt_sigaction,
            [signal as u64, new, &raw mut old as u64, MASK_BYTES],
        )
    }
    .map(|_| old)
}

/// Returns the mask as it was.
pub(crate) fn change_mask(how: c_int, signals: Mask) -> Result<Mask, Errno> {
    let mut before: Mask = 0;
    let arguments = [
        how as u64,
        &raw const signals as u64,
        &raw mut before as u64,
        MASK_BYTES,
    ];
    // SAFETY: both pointers are to live masks.
    unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) }.map(|_| before)
}

/// Whether the word at `address` can be read. It passes the address to `sigprocmask` with an invalid
/// operation. The kernel reads the mask first, so it answers `EFAULT` if it cannot, and `EINVAL` if it can.
pub(crate) fn is_readable(address: u64) -> bool {
    // SAFETY: the request is refused one way or the other.
    let refusal = unsafe { syscall(libc::SYS_rt_sigprocmask, [u64::MAX, address, 0, MASK_BYTES]) };
    refusal == Err(Errno(libc::EINVAL))
}
