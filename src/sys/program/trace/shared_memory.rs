//! A System V segment. Unlike a file, it can be given to a thread without using one of its descriptors.

use std::ffi::c_int;
use std::{mem, ptr, slice};

use crate::sys::os::Errno;
use crate::translate::layout::Word;

/// The kernel frees it when the last process has let go of it.
pub(crate) struct SharedMemory {
    id: c_int,
    start: *mut libc::c_void,
    bytes: usize,
}

impl SharedMemory {
    /// Zeroed pages, which cost nothing until they are touched.
    pub fn new(bytes: usize) -> Result<Self, Errno> {
        // The right to execute is checked when the segment is attached for that.
        let flags = libc::IPC_CREAT | libc::SHM_NORESERVE | 0o700;
        // SAFETY: the segment is attached where nothing else is. Linux lets others attach it after
        // its removal, for as long as it is attached here.
        unsafe {
            let id = Errno::check(libc::shmget(libc::IPC_PRIVATE, bytes, flags))?;
            let start = libc::shmat(id, ptr::null(), 0);
            let attached = Errno::check(start as isize);
            libc::shmctl(id, libc::IPC_RMID, ptr::null_mut());
            attached.map(|_| Self { id, start, bytes })
        }
    }

    pub fn id(&self) -> c_int {
        self.id
    }

    /// Lets that user's processes attach it too.
    pub fn give_to(&self, user: u32) -> Result<(), Errno> {
        // SAFETY: zeros are a valid description, and it is writable.
        unsafe {
            let mut description: libc::shmid_ds = mem::zeroed();
            Errno::check(libc::shmctl(self.id, libc::IPC_STAT, &mut description))?;
            description.shm_perm.uid = user;
            Errno::check(libc::shmctl(self.id, libc::IPC_SET, &mut description)).map(drop)
        }
    }

    /// The other process may write anything to them, at any time.
    pub fn words(&self) -> &[Word] {
        // SAFETY: the pages are attached until `self` is dropped, and any bytes are valid atomics.
        unsafe { slice::from_raw_parts(self.start.cast(), self.bytes / 8) }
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
        unsafe { libc::shmdt(self.start) };
    }
}
