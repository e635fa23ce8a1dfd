//! Reading the program's memory, which may not be there.

use std::ptr;

use crate::sys::os::{Errno, raw, thread_id};
use crate::translate::host::PAGE_BYTES;

/// Copies memory of the program that lies within one page, if that is readable.
///
/// The program may never use the address, and another thread may be unmapping it. So the kernel does
/// the copying, unless a sandbox or an emulator refuses that.
pub(crate) fn read_data(address: u64, into: &mut [u8]) -> bool {
    let length = into.len() as u64;
    let (local, remote) = ([into.as_mut_ptr() as u64, length], [address, length]);
    let (local, remote) = (&raw const local as u64, &raw const remote as u64);
    let arguments = [thread_id().into(), local, 1, remote, 1];
    // SAFETY: each pair is an `iovec`, and the local one is writable.
    match unsafe { raw::syscall(libc::SYS_process_vm_readv, arguments) } {
        Ok(copied) => copied == length,
        Err(Errno(libc::EFAULT)) => false,
        Err(_) => {
            raw::is_readable(address - address % PAGE_BYTES)
                // SAFETY: the kernel has just read from the page, which is all that can be known here.
                && unsafe { copy_within_page(address, into) }
        }
    }
}

/// # Safety
/// The page of `address` must be readable.
pub(super) unsafe fn copy_within_page(address: u64, into: &mut [u8]) -> bool {
    let fits = address % PAGE_BYTES + into.len() as u64 <= PAGE_BYTES;
    if fits {
        let source = ptr::with_exposed_provenance::<u8>(address as usize);
        for (offset, byte) in into.iter_mut().enumerate() {
            // SAFETY: the caller's promise. The read is volatile, as another thread may be writing.
            *byte = unsafe { source.add(offset).read_volatile() };
        }
    }
    fits
}
