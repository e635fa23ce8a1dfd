//! The calling thread's CPUs and scheduling policy, and running code as it ends.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_ulong, c_void};
use std::sync::OnceLock;

use super::errno::Errno;

/// The most CPUs that Linux can be built for.
const MAX_CPUS: usize = 8192;
const WORD_BITS: usize = c_ulong::BITS as usize;

type CpuMask = [c_ulong; MAX_CPUS / WORD_BITS];

pub(crate) fn allowed_cpus() -> Result<BTreeSet<u32>, Errno> {
    let mut mask: CpuMask = [0; MAX_CPUS / WORD_BITS];
    // SAFETY: the mask is writable for the size given.
    Errno::check(unsafe {
        libc::sched_getaffinity(0, size_of::<CpuMask>(), mask.as_mut_ptr().cast())
    })?;
    let words = mask.iter().enumerate().filter(|(_, word)| **word != 0);
    let bits = words.flat_map(|(at, word)| {
        (0..WORD_BITS)
            .filter(move |bit| word >> bit & 1 == 1)
            .map(move |bit| (at * WORD_BITS + bit) as u32)
    });
    Ok(bits.collect())
}

/// Allocates nothing, so it may run between `fork` and `exec`.
pub(crate) fn allow_cpus(cpus: &BTreeSet<u32>) -> Result<(), Errno> {
    let mut mask: CpuMask = [0; MAX_CPUS / WORD_BITS];
    for cpu in cpus
        .iter()
        .map(|cpu| *cpu as usize)
        .filter(|cpu| *cpu < MAX_CPUS)
    {
        mask[cpu / WORD_BITS] |= 1 << (cpu % WORD_BITS);
    }
    // SAFETY: the mask is readable for the size given.
    Errno::check(unsafe { libc::sched_setaffinity(0, size_of::<CpuMask>(), mask.as_ptr().cast()) })
        .map(drop)
}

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

/// Has `hook` called as this thread ends, in place of any earlier one. Returns whether it will be.
/// The main thread's is not called if the process exits first.
pub(crate) fn at_thread_exit(hook: fn()) -> bool {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

    unsafe extern "C" fn call(hook: *mut c_void) {
        // SAFETY: the key's only values are the function pointers stored below.
        let hook = unsafe { std::mem::transmute::<*mut c_void, fn()>(hook) };
        hook();
    }

    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is writable.
        (unsafe { libc::pthread_key_create(&mut key, Some(call)) } == 0).then_some(key)
    });
    // SAFETY: the key is never deleted, and its value is only passed to `call`.
    key.is_some_and(|key| unsafe { libc::pthread_setspecific(key, hook as *const c_void) } == 0)
}
