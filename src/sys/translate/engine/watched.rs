//! The system calls at which translated code stops for the dispatcher.

use std::ffi::c_long;

use crate::translate::syscalls::WATCHED;

/// Each writes to the descriptor in its first argument, and so may change code.
pub(super) const WRITES: [c_long; 5] = [
    libc::SYS_write,
    libc::SYS_pwrite64,
    libc::SYS_writev,
    libc::SYS_pwritev,
    libc::SYS_pwritev2,
];

pub(super) fn usual() -> impl Iterator<Item = c_long> {
    (WATCHED.into_iter().chain(WRITES)).chain([libc::SYS_rt_sigaction, libc::SYS_madvise])
}

pub(super) fn all() -> impl Iterator<Item = c_long> {
    0..256
}
