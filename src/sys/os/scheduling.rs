//! The calling thread's scheduling policy.

use std::ffi::c_int;

use super::errno::Errno;

/// A policy and its priority. The calls are made directly, because musl's wrappers always fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scheduling {
    policy: c_int,
    priority: c_int,
}

impl Scheduling {
    pub fn current() -> Result<Self, Errno> {
        // SAFETY: the call takes no pointer.
        let policy = Errno::check(unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) })?;
        let mut priority: c_int = 0;
        // SAFETY: the kernel's `sched_param` is one int, and `priority` is writable.
        Errno::check(unsafe { libc::syscall(libc::SYS_sched_getparam, 0, &raw mut priority) })?;
        Ok(Self {
            policy: policy as c_int,
            priority,
        })
    }

    pub fn is_realtime(self) -> bool {
        const SCHED_DEADLINE: c_int = 6;
        let policy = self.policy & !libc::SCHED_RESET_ON_FORK;
        matches!(policy, libc::SCHED_FIFO | libc::SCHED_RR | SCHED_DEADLINE)
    }

    /// Above every ordinary task and below the kernel's interrupt threads. Round robin lets
    /// threads that inherit it take turns on one CPU.
    pub fn lowest_realtime(self) -> Self {
        Self {
            // Clearing this flag needs privilege.
            policy: libc::SCHED_RR | self.policy & libc::SCHED_RESET_ON_FORK,
            priority: 1,
        }
    }

    pub fn set(self) -> Result<(), Errno> {
        let priority = &raw const self.priority;
        // SAFETY: the kernel's `sched_param` is one int, and `priority` is readable.
        let result =
            unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, self.policy, priority) };
        Errno::check(result).map(drop)
    }
}
