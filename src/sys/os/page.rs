//! Single pages obtained from `mmap`.

use std::ffi::c_void;
use std::ptr;

use super::errno::Errno;

/// A mapped page. It has no destructor, because its owner must first rule out a forked child,
/// where something else may have taken the address.
#[derive(Debug)]
pub(crate) struct Page(*mut c_void);

impl Page {
    /// A zeroed, writable page that a forked child sees zeroed again.
    pub fn wiped_on_fork() -> Result<Self, Errno> {
        let page = Self::anonymous(1)?;
        // SAFETY: the page was mapped above and never shared.
        (page.wipe_on_fork()).inspect_err(|_| unsafe { page.unmap() })?;
        Ok(page)
    }

    /// Zeroed, writable pages, each directly after the one before.
    #[cfg(has_user_reads)]
    pub fn adjacent(count: usize) -> Result<Vec<Self>, Errno> {
        let Self(first) = Self::anonymous(count)?;
        let pages = (0..count).map(|at| Self(first.wrapping_byte_add(at * size())));
        Ok(pages.collect())
    }

    /// Has a forked child see this page zeroed.
    pub fn wipe_on_fork(&self) -> Result<(), Errno> {
        // SAFETY: the range is this page, and the advice changes nothing in this process.
        let advise = |advice| Errno::check(unsafe { libc::madvise(self.0, size(), advice) });
        // Some versions of QEMU's user mode agree to any advice, even nonsense, and follow none.
        advise(libc::MADV_WIPEONFORK).and_then(|_| match advise(-1) {
            Ok(_) => Err(Errno(libc::EINVAL)),
            Err(_) => Ok(()),
        })
    }

    /// Makes this the read-only page on which the kernel describes an event. A forked child lacks it.
    ///
    /// # Safety
    /// Nothing may be using the page. After a failure the kernel may have unmapped it, so it must not
    /// be used or unmapped again.
    #[cfg(has_user_reads)]
    pub unsafe fn replace_with_event(&self, descriptor: libc::c_int) -> Result<(), Errno> {
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: the caller vouches that the range is ours and unused.
        let address = unsafe { libc::mmap(self.0, size(), libc::PROT_READ, flags, descriptor, 0) };
        Self::check(address).map(drop)
    }

    fn anonymous(count: usize) -> Result<Self, Errno> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let length = count * size();
        // SAFETY: the kernel picks the address, so no existing memory is affected.
        Self::check(unsafe { libc::mmap(ptr::null_mut(), length, protection, flags, -1, 0) })
    }

    fn check(address: *mut c_void) -> Result<Self, Errno> {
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
