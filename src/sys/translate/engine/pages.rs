//! Memory that comes straight from `mmap`.
//!
//! The dispatcher runs while the program may be inside `malloc`, so it cannot use the heap.

use std::alloc::Layout;
use std::ffi::c_int;
use std::ops::Range;
use std::ptr::{self, NonNull};

use allocator_api2::alloc::{AllocError, Allocator};

use super::plots;
use crate::sys::os::Errno;
use crate::sys::os::raw::syscall;
use crate::translate::address_map::AddressMap;
use crate::translate::host::PAGE_BYTES;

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

/// Like [`map`], but exactly at the start of `pages`, and only if those are free.
pub(crate) fn map_at(pages: Range<u64>, protection: c_int) -> Result<(), Errno> {
    let bytes = pages.end - pages.start;
    let start = map(pages.start, bytes, protection)?;
    if start != pages.start {
        // SAFETY: the pages are new, and nothing uses them.
        unsafe { unmap(start..start + bytes) };
        return Err(Errno(libc::EEXIST));
    }
    Ok(())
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

/// Frees the memory of pages that stay mapped.
///
/// # Safety
/// The pages must be the caller's, and nothing may need their contents.
pub(crate) unsafe fn discard(pages: Range<u64>) {
    let arguments = [
        pages.start,
        pages.end - pages.start,
        libc::MADV_DONTNEED as u64,
    ];
    // SAFETY: the caller's promise.
    let _ = unsafe { syscall(libc::SYS_madvise, arguments) };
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

/// Has later allocations take plots. Those get their access when they are claimed, so `mlockall` skips the rest.
pub(crate) fn reserve_plots() -> Result<(), Errno> {
    map_at(plots::ALL, READ_WRITE)?;
    // Only the parts of a mapping that had been written to are sure to join up again.
    populate(plots::ALL.start..plots::ALL.start + PAGE_BYTES);
    // SAFETY: the pages are new, and nothing uses them.
    unsafe { protect(plots::ALL, libc::PROT_NONE) }.map(|()| plots::open())
}

/// Gives each allocation a mapping or a plot of its own. One that has outgrown a page gets room to grow
/// in place.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pages;

pub(crate) type PagedVec<T> = allocator_api2::vec::Vec<T, Pages>;
pub(crate) type PagedMap<T> = AddressMap<T, Pages, 1>;

fn mapped_bytes(layout: Layout) -> u64 {
    match layout.size() as u64 {
        ..=PAGE_BYTES => PAGE_BYTES,
        bytes => bytes.max(plots::SMALLEST),
    }
}

fn mapped_at(start: NonNull<u8>, layout: Layout) -> Range<u64> {
    let start = start.addr().get() as u64;
    plots::at(start).unwrap_or(start..start + mapped_bytes(layout))
}

fn allocation(start: Result<u64, Errno>, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
    let start = ptr::with_exposed_provenance_mut(start.map_err(|_| AllocError)? as usize);
    NonNull::new(ptr::slice_from_raw_parts_mut(start, layout.size())).ok_or(AllocError)
}

// SAFETY: a mapping stays until it is deallocated, whichever copy of `Pages` made it, and is aligned to
// a page. Its length follows from the layout, in the same way for every call.
unsafe impl Allocator for Pages {
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        if layout.align() as u64 > PAGE_BYTES {
            return Err(AllocError);
        }
        let start = match plots::claim(mapped_bytes(layout)).and_then(plots::at) {
            // SAFETY: the plot is this allocation's.
            Some(plot) => unsafe { protect(plot.clone(), READ_WRITE) }.map(|()| plot.start),
            None => map(0, mapped_bytes(layout), READ_WRITE),
        };
        allocation(start, layout)
    }

    unsafe fn grow(
        &self,
        start: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        let (Range { start, end }, after) = (mapped_at(start, old), mapped_bytes(new));
        if new.align() as u64 > PAGE_BYTES {
            return Err(AllocError);
        } else if end - start >= after {
            return allocation(Ok(start), new);
        } else if !plots::is_open() {
            let arguments = [start, end - start, after, libc::MREMAP_MAYMOVE as u64];
            // SAFETY: the caller promises that `allocate` mapped these pages, and gives up their address.
            return allocation(unsafe { syscall(libc::SYS_mremap, arguments) }, new);
        }
        let (from, to) = (
            allocation(Ok(start), old)?.cast::<u8>(),
            self.allocate(new)?,
        );
        // SAFETY: the caller promises that the old pages are allocated, and gives them up. The new are others.
        unsafe {
            from.copy_to_nonoverlapping(to.cast(), old.size());
            self.deallocate(from, old);
        }
        Ok(to)
    }

    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
        let pages = mapped_at(start, layout);
        // SAFETY: the caller promises that `allocate` mapped these pages, and that nothing uses them.
        unsafe {
            if plots::at(pages.start).is_some() {
                discard(pages.clone());
                plots::give_back(pages.start);
            } else {
                unmap(pages);
            }
        }
    }
}

/// Each growth costs two system calls, and pages that are never touched cost nothing.
const FIRST_CAPACITY: usize = 4096;

#[inline(always)]
pub(crate) fn try_push<T>(items: &mut PagedVec<T>, item: T) -> Result<(), Errno> {
    #[cold]
    fn grow<T>(items: &mut PagedVec<T>) -> Result<(), Errno> {
        (items.try_reserve(FIRST_CAPACITY.max(3 * items.len()))).map_err(|_| Errno(libc::ENOMEM))
    }
    if items.len() == items.capacity() {
        grow(items)?;
    }
    items.push(item);
    Ok(())
}

/// The value for `address`, which is `value` if there was none.
#[inline]
pub(crate) fn try_entry<T>(map: &mut PagedMap<T>, address: u64, value: T) -> Result<&mut T, Errno> {
    if map.len() == map.capacity() {
        map.try_reserve(map.len().max(64))
            .map_err(|_| Errno(libc::ENOMEM))?;
    }
    Ok(map.entry(address).or_insert(value))
}
