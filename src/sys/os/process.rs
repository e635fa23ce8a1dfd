//! The process's clock, ids and limits, and its locks on files and on memory.

use std::ffi::c_int;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;

use super::errno::Errno;

#[inline]
pub(crate) fn monotonic_nanos() -> u64 {
    let mut now = libc::timespec::default();
    // SAFETY: `now` is writable. The call cannot fail for this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    (now.tv_sec as u64)
        .wrapping_mul(1_000_000_000)
        .wrapping_add(now.tv_nsec as u64)
}

pub(crate) fn descriptor_limit() -> Option<usize> {
    // SAFETY: `sysconf` takes no pointer.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_OPEN_MAX) }).ok()
}

pub(crate) fn file_size_limit() -> Option<u64> {
    let mut limit = libc::rlimit64 {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is writable.
    (unsafe { libc::getrlimit64(libc::RLIMIT_FSIZE, &mut limit) } == 0).then_some(limit.rlim_cur)
}

pub(crate) fn thread_id() -> u32 {
    // SAFETY: the call takes no argument and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Takes an advisory lock, unless another open file has it.
pub(crate) fn try_lock(file: &File) -> Result<(), Errno> {
    // SAFETY: the call takes no pointer.
    Errno::check(unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) }).map(drop)
}

pub(crate) fn unlock(file: &File) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_UN) };
}

/// Locks the pages that are present, and the others as they are touched.
pub(crate) fn lock_memory_on_fault(range: &Range<usize>) -> Result<(), Errno> {
    const MLOCK_ONFAULT: c_int = 1;
    // SAFETY: locking changes no memory's content, and the kernel checks the range.
    let result =
        unsafe { libc::syscall(libc::SYS_mlock2, range.start, range.len(), MLOCK_ONFAULT) };
    Errno::check(result).map(drop)
}

/// Makes every page present, and locks it.
pub(crate) fn lock_memory(range: &Range<usize>) -> Result<(), Errno> {
    // SAFETY: locking changes no memory's content, and the kernel checks the range.
    Errno::check(unsafe { libc::syscall(libc::SYS_mlock, range.start, range.len()) }).map(drop)
}

pub(crate) fn unlock_memory(range: &Range<usize>) -> Result<(), Errno> {
    // SAFETY: unlocking changes no memory's content, and the kernel checks the range.
    Errno::check(unsafe { libc::syscall(libc::SYS_munlock, range.start, range.len()) }).map(drop)
}
