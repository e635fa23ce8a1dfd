//! Choosing the system calls at which translated code stops for the dispatcher.

use std::ffi::c_long;
use std::sync::atomic::Ordering::Relaxed;

use super::context::Context;

use crate::translate::mappings::MAPPING_SYSCALLS;

/// Besides those that change mappings.
const WATCHED: [c_long; 7] = [
    libc::SYS_clone,
    libc::SYS_clone3,
    libc::SYS_fork,
    libc::SYS_vfork,
    libc::SYS_exit,
    libc::SYS_rt_sigreturn,
    libc::SYS_arch_prctl,
];

pub(super) fn watch_the_usual(context: &Context) {
    for (number, watched) in (0..).zip(&context.watched_syscalls) {
        let is_watched =
            (WATCHED.iter().chain(&MAPPING_SYSCALLS)).any(|watched| watched % 256 == number);
        watched.store(is_watched.into(), Relaxed);
    }
}

pub(super) fn watch_all(context: &Context) {
    context
        .watched_syscalls
        .iter()
        .for_each(|watched| watched.store(1, Relaxed));
}
