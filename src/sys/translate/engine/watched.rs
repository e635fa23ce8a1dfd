//! The system calls at which translated code stops for the dispatcher.

use std::ffi::c_long;

use crate::translate::mappings::MAPPING_SYSCALLS;

/// Besides those that change mappings.
const OTHERS: [c_long; 8] = [
    libc::SYS_clone,
    libc::SYS_clone3,
    libc::SYS_fork,
    libc::SYS_vfork,
    libc::SYS_exit,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigreturn,
    libc::SYS_arch_prctl,
];

pub(super) fn usual() -> impl Iterator<Item = c_long> {
    OTHERS.into_iter().chain(MAPPING_SYSCALLS)
}

pub(super) fn all() -> impl Iterator<Item = c_long> {
    0..256
}
