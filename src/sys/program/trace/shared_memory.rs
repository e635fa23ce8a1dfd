//! Memory that this process shares with a traced one.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{mem, ptr, slice};

use crate::sys::os::Errno;
use crate::translate::host::PAGE_BYTES;
use crate::translate::layout::Word;

const PAGE: usize = PAGE_BYTES as usize;

/// This process's mapping of a part of it.
pub(crate) struct SharedMemory {
    start: *mut c_void,
    bytes: usize,
}

// SAFETY: the mapping belongs to no thread, and a shared reference gives out only atomics.
unsafe impl Send for SharedMemory {}
// SAFETY: as above.
unsafe impl Sync for SharedMemory {}

impl SharedMemory {
    /// One page of a file, which must keep its length.
    pub fn page_of(file: &File, offset: u64) -> Result<Self, Errno> {
        let (access, file) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        let offset = offset.cast_signed();
        // SAFETY: the kernel picks an address where nothing else is.
        let start = unsafe {
            libc::mmap(
                ptr::null_mut(),
                PAGE,
                access,
                libc::MAP_SHARED,
                file,
                offset,
            )
        };
        Self::mapped(start, PAGE)
    }

    /// A mapping of its own for one of the pages.
    pub fn page_at(&self, offset: u64) -> Result<Self, Errno> {
        let page = self.words()[offset as usize / 8..].as_ptr().cast_mut();
        // SAFETY: with an old length of 0, the call only adds a mapping where nothing else is.
        let start = unsafe { libc::mremap(page.cast(), 0, PAGE, libc::MREMAP_MAYMOVE) };
        Self::mapped(start, PAGE)
    }

    fn mapped(start: *mut c_void, bytes: usize) -> Result<Self, Errno> {
        Errno::check(start as isize).map(|_| Self { start, bytes })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes as u64
    }

    /// Maps that many bytes from its start on. The segment or the file must have them.
    pub fn resize(&mut self, bytes: u64) -> Result<(), Errno> {
        // SAFETY: the mapping is this value's, and nothing borrows it.
        let start =
            unsafe { libc::mremap(self.start, self.bytes, bytes as usize, libc::MREMAP_MAYMOVE) };
        Errno::check(start as isize)?;
        (self.start, self.bytes) = (start, bytes as usize);
        Ok(())
    }

    /// The other process may write anything to them, at any time.
    pub fn words(&self) -> &[Word] {
        // SAFETY: the pages are mapped while `self` is borrowed, and any bytes are valid atomics.
        unsafe { slice::from_raw_parts(self.start.cast(), self.bytes / 8) }
    }

    /// Sleeps on the futex at `offset`. False if that has timed out.
    pub fn wait_while_zero(&self, offset: usize, timeout: Duration) -> bool {
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs().cast_signed(),
            tv_nsec: timeout.subsec_nanos().into(),
        };
        let word = &raw const self.words()[offset / 8];
        // SAFETY: the call only reads the word and the timeout.
        let woken = unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, 0, &timeout) };
        matches!(
            Errno::check(woken),
            Ok(_) | Err(Errno(libc::EAGAIN | libc::EINTR))
        )
    }

    /// Wakes a thread of any process that sleeps on the futex at `offset`.
    pub fn wake(&self, offset: usize) {
        let word = &raw const self.words()[offset / 8];
        // SAFETY: the call only looks at the word's address.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, 1) };
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let place = &self.words()[offset / 8..(offset + bytes.len()).div_ceil(8)];
        // SAFETY: the bytes lie within `place`, whose atomics may be written through a shared reference.
        // Nothing else in this process borrows them meanwhile.
        unsafe {
            let start = place.as_ptr().cast::<u8>().cast_mut().add(offset % 8);
            ptr::copy_nonoverlapping(bytes.as_ptr(), start, bytes.len());
        }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the pages any more.
        unsafe { libc::munmap(self.start, self.bytes) };
    }
}

/// Unlike a file, it can be given to a thread without using one of its descriptors. The kernel frees
/// it with its last mapping.
pub(crate) struct SystemVSegment {
    pub id: SegmentId,
    pub memory: SharedMemory,
}

/// It holds for as long as any part of its segment is mapped.
#[derive(Clone, Copy)]
pub(crate) struct SegmentId(pub c_int);

impl SystemVSegment {
    /// Zeroed pages, which cost nothing until they are touched.
    pub fn new(bytes: u64) -> Result<Self, Errno> {
        // The right to execute is checked when the segment is attached for that.
        let flags = libc::IPC_CREAT | libc::SHM_NORESERVE | 0o700;
        // SAFETY: the segment is attached where nothing else is. Linux lets others attach it after
        // its removal, for as long as it is attached here.
        unsafe {
            let id = Errno::check(libc::shmget(libc::IPC_PRIVATE, bytes as usize, flags))?;
            let attached = SharedMemory::mapped(libc::shmat(id, ptr::null(), 0), bytes as usize);
            libc::shmctl(id, libc::IPC_RMID, ptr::null_mut());
            attached.map(|memory| Self {
                id: SegmentId(id),
                memory,
            })
        }
    }
}

impl SegmentId {
    /// Lets that user's processes attach it too.
    pub fn give_to(self, user: u32) -> Result<(), Errno> {
        // SAFETY: zeros are a valid description, and it is writable.
        unsafe {
            let mut description: libc::shmid_ds = mem::zeroed();
            Errno::check(libc::shmctl(self.0, libc::IPC_STAT, &mut description))?;
            description.shm_perm.uid = user;
            Errno::check(libc::shmctl(self.0, libc::IPC_SET, &mut description)).map(drop)
        }
    }
}
