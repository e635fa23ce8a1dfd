//! Which system calls a thread asks about before it makes them.

use std::ffi::c_long;

use super::lending::SLEEPS;
use super::state::{Supervisor, Thread};
use super::{guarding, waits};
use crate::program::command::clock::{self, TIMED_FUTEXES};
use crate::program::command::random_files::READS;
use crate::translate::layout::FutexStop;
use crate::translate::syscalls;

/// Besides those that every host watches.
const WATCHED: [c_long; 10] = [
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_ptrace,
    libc::SYS_seccomp,
    libc::SYS_mlockall,
    libc::SYS_open,
    libc::SYS_openat,
    libc::SYS_openat2,
    libc::SYS_creat,
    libc::SYS_truncate,
];

impl Supervisor {
    /// Has the thread stop for the calls that matter in its present state.
    pub(super) fn watch_calls(&self, thread: &Thread) {
        let has_generated_code = thread.memory().has_had_generated_code;
        let may_guard = has_generated_code && thread.memory().guard.is_some();
        let (will_lend, has_clock) = (thread.tenure.will_lend(), self.clock.is_some());
        let optional = [
            (has_clock, clock::SYSCALLS),
            (self.fixes_random_files, &READS),
            (thread.space.borrow().may_ignore_signals, &waits::WAITS),
            (has_generated_code, &[libc::SYS_madvise]),
            (may_guard, &guarding::FUTEXES),
            (will_lend, &SLEEPS),
        ];
        let optional = optional.into_iter().filter(|it| it.0).flat_map(|it| it.1);
        let watched = [&syscalls::WATCHED[..], &WATCHED, &guarding::BYPASSES]
            .into_iter()
            .flatten();
        let futex_stop =
            |operation| match TIMED_FUTEXES.contains(&(operation & !libc::FUTEX_PRIVATE_FLAG)) {
                _ if may_guard && guarding::needs_writable_word(operation) => FutexStop::Always,
                true if will_lend => FutexStop::Always,
                true if has_clock => FutexStop::WithTimeout,
                _ => FutexStop::Never,
            };
        match thread.dispatch {
            _ if !thread.tenure.has_cache => {}
            Some(_) => thread.cache().watch_every_call(),
            None => {
                thread.cache().data().watch_futexes(futex_stop);
                thread.cache().watch(watched.chain(optional).copied());
            }
        }
    }

    /// Call it when a signal that the thread's process ignores has become likely.
    pub(super) fn expect_ignored_signals(&self, thread: &Thread) {
        if !std::mem::replace(&mut thread.space.borrow_mut().may_ignore_signals, true) {
            self.watch_calls_of_space(thread);
        }
    }

    pub(super) fn watch_calls_of_space(&self, thread: &Thread) {
        let sharers = (self.threads.values()).filter(|it| it.shares_space_with(thread));
        sharers.chain([thread]).for_each(|it| self.watch_calls(it));
    }
}
