//! Memory and collections that come straight from `mmap`.
//!
//! The dispatcher runs while the program may be inside `malloc`, so it cannot use the heap.

use std::ffi::c_int;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::{mem, slice};

use crate::sys::os::Errno;
use crate::sys::os::raw::syscall;
use crate::translate::program::PAGE_BYTES;

pub(crate) const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
pub(crate) const READ_EXECUTE: c_int = libc::PROT_READ | libc::PROT_EXEC;

/// Zeroed pages, at `hint` if that is free.
pub(crate) fn map(hint: u64, bytes: u64, protection: c_int) -> Result<u64, Errno> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let arguments = [hint, bytes, protection as u64, flags as u64, u64::MAX, 0];
    // SAFETY: without `MAP_FIXED`, no existing memory is affected.
    unsafe { syscall(libc::SYS_mmap, arguments) }
}

/// # Safety
/// The pages must be the caller's, and nothing may use them in a way that `protection` forbids.
pub(crate) unsafe fn protect(pages: Range<u64>, protection: c_int) -> Result<(), Errno> {
    let arguments = [pages.start, pages.end - pages.start, protection as u64];
    // SAFETY: the caller's promise.
    unsafe { syscall(libc::SYS_mprotect, arguments) }.map(drop)
}

/// # Safety
/// The pages must be the caller's, and nothing may use them afterwards.
pub(crate) unsafe fn unmap(pages: Range<u64>) {
    // SAFETY: the caller's promise.
    let _ = unsafe { syscall(libc::SYS_munmap, [pages.start, pages.end - pages.start]) };
}

/// Has the kernel provide the pages in one go, if it can, which is quicker than a fault for each.
pub(crate) fn populate(pages: Range<u64>) {
    const MADV_POPULATE_WRITE: u64 = 23;
    // SAFETY: it changes no byte.
    let _ = unsafe {
        syscall(
            libc::SYS_madvise,
            [pages.start, pages.end - pages.start, MADV_POPULATE_WRITE],
        )
    };
}

/// Whether a page that was writable may still be made executable.
pub(crate) fn try_executable_page() -> Result<(), Errno> {
    let page = map(0, PAGE_BYTES, READ_WRITE)?;
    // SAFETY: the page is new, and nothing uses it.
    unsafe {
        let outcome = protect(page..page + PAGE_BYTES, READ_EXECUTE);
        unmap(page..page + PAGE_BYTES);
        outcome
    }
}

pub(crate) struct MappedVec<T: Copy> {
    items: NonNull<T>,
    len: usize,
    capacity: usize,
}

impl<T: Copy> Default for MappedVec<T> {
    fn default() -> Self {
        Self {
            items: NonNull::dangling(),
            len: 0,
            capacity: 0,
        }
    }
}

impl<T: Copy> MappedVec<T> {
    /// Pages that are never touched cost nothing, and each growth costs two system calls.
    const FIRST_CAPACITY: usize = 4096;

    fn with_capacity(capacity: usize) -> Result<Self, Errno> {
        let address = map(0, (capacity * size_of::<T>()) as u64, READ_WRITE)?;
        Ok(Self {
            items: NonNull::new(address as *mut T).ok_or(Errno(libc::ENOMEM))?,
            len: 0,
            capacity,
        })
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self) -> Result<(), Errno> {
        let larger = Self::with_capacity(Self::FIRST_CAPACITY.max(4 * self.capacity))?;
        let smaller = mem::replace(self, larger);
        self.extend(&smaller)
    }

    #[inline]
    pub fn push(&mut self, item: T) -> Result<(), Errno> {
        if self.len == self.capacity {
            self.grow()?;
        }
        // SAFETY: the place is within the mapping, which is aligned to a page.
        unsafe { self.items.add(self.len).write(item) };
        self.len += 1;
        Ok(())
    }

    pub fn extend(&mut self, items: &[T]) -> Result<(), Errno> {
        items.iter().try_for_each(|item| self.push(*item))
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }
}

impl<T: Copy> Deref for MappedVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `push` wrote the first `len` items.
        unsafe { slice::from_raw_parts(self.items.as_ptr(), self.len) }
    }
}

impl<T: Copy> DerefMut for MappedVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the mapping is this vector's alone.
        unsafe { slice::from_raw_parts_mut(self.items.as_ptr(), self.len) }
    }
}

impl<T: Copy> Drop for MappedVec<T> {
    fn drop(&mut self) {
        if self.capacity > 0 {
            let start = self.items.as_ptr() as u64;
            // SAFETY: `with_capacity` mapped these pages for this vector.
            unsafe { unmap(start..start + (self.capacity * size_of::<T>()) as u64) };
        }
    }
}
