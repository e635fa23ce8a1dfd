//! Single pages obtained from `mmap`.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::errno::Errno;

/// A mapped page. It has no destructor, because its owner must first rule out a forked child,
/// where something else may have taken the address.
#[derive(Debug)]
pub(crate) struct Page(*mut c_void);

impl Page {
    /// A zeroed, writable page that a forked child sees zeroed again.
    pub fn wiped_on_fork() -> Result<Self, Errno> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let page = Self::map(libc::PROT_READ | libc::PROT_WRITE, flags, -1)?;
        // SAFETY: the range is the page just mapped.
        let advise = |advice| Errno::check(unsafe { libc::madvise(page.0, size(), advice) });
        // Some versions of QEMU's user mode agree to any advice, even nonsense, and follow none.
        let advised = advise(libc::MADV_WIPEONFORK).and_then(|_| match advise(-1) {
            Ok(_) => Err(Errno(libc::EINVAL)),
            Err(_) => Ok(()),
        });
        match advised {
            Ok(()) => Ok(page),
            Err(errno) => {
                // SAFETY: the page was mapped above and never shared.
                unsafe { page.unmap() };
                Err(errno)
            }
        }
    }

    /// The read-only page on which the kernel describes an event. A forked child lacks it.
    #[cfg(has_user_reads)]
    pub fn of_event(descriptor: c_int) -> Result<Self, Errno> {
        Self::map(libc::PROT_READ, libc::MAP_SHARED, descriptor)
    }

    fn map(protection: c_int, flags: c_int, fd: c_int) -> Result<Self, Errno> {
        // SAFETY: the kernel picks the address, so no existing memory is affected.
        let address = unsafe { libc::mmap(ptr::null_mut(), size(), protection, flags, fd, 0) };
        if address == libc::MAP_FAILED {
            Err(Errno::last())
        } else {
            Ok(Self(address))
        }
    }

    #[inline]
    pub fn as_ptr<T>(&self) -> *mut T {
        self.0.cast()
    }

    /// # Safety
    /// This process must have mapped the page, and nothing may use it afterwards.
    pub unsafe fn unmap(&self) {
        // SAFETY: the caller vouches that the range is ours and unused.
        unsafe { libc::munmap(self.0, size()) };
    }
}

fn size() -> usize {
    // SAFETY: `sysconf` takes no pointer, and cannot fail for this name.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
