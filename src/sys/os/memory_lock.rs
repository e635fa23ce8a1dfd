//! Locking ranges of memory into RAM.

use std::ffi::c_int;
use std::ops::Range;

use super::errno::Errno;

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
