//! The kernel's account of the CPU time that threads and processes have used.

/// Whose CPU time is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CpuClock {
    ThisThread,
    /// All its threads, those that have ended included.
    ThisProcess,
    /// A thread of this process.
    Thread(u32),
    Process(u32),
    /// The children that have been waited for, with theirs.
    EndedChildren,
}

#[cfg(has_perf)]
impl CpuClock {
    /// `None` if the thread or the process is gone.
    pub fn nanos(self) -> Option<u64> {
        // The kernel's clock ids for other tasks, as `pthread_getcpuclockid` makes them.
        const SCHEDULED_TIME: libc::clockid_t = 2;
        const PER_THREAD: libc::clockid_t = 4;
        let of_process = |id: u32| (!id.cast_signed() << 3) | SCHEDULED_TIME;
        let clock = match self {
            Self::ThisThread => libc::CLOCK_THREAD_CPUTIME_ID,
            Self::ThisProcess => libc::CLOCK_PROCESS_CPUTIME_ID,
            Self::Thread(id) => of_process(id) | PER_THREAD,
            Self::Process(id) => of_process(id),
            Self::EndedChildren => {
                let usage = usage(libc::RUSAGE_CHILDREN);
                let micros =
                    |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
                return Some((micros(usage.ru_utime) + micros(usage.ru_stime)) * 1_000);
            }
        };
        let mut time = libc::timespec::default();
        // SAFETY: `time` is writable.
        let is_known = unsafe { libc::clock_gettime(clock, &mut time) } == 0;
        is_known.then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

/// How often this thread has gone to sleep.
#[cfg(has_perf)]
pub(crate) fn times_blocked() -> u64 {
    usage(libc::RUSAGE_THREAD).ru_nvcsw as u64
}

/// Whether the process has a child that it has not waited for.
#[cfg(has_perf)]
pub(crate) fn has_children() -> bool {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    let mut info = std::mem::MaybeUninit::uninit();
    // SAFETY: `info` is writable. With these options the call neither waits nor reaps.
    unsafe { libc::waitid(libc::P_ALL, 0, info.as_mut_ptr(), options) == 0 }
}

#[cfg(has_perf)]
fn usage(whose: libc::c_int) -> libc::rusage {
    // SAFETY: the struct holds only integers, and is writable.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(whose, &mut usage);
        usage
    }
}

#[cfg(not(has_perf))]
impl CpuClock {
    pub fn nanos(self) -> Option<u64> {
        None
    }
}

#[cfg(not(has_perf))]
pub(crate) fn times_blocked() -> u64 {
    0
}

#[cfg(not(has_perf))]
pub(crate) fn has_children() -> bool {
    false
}
