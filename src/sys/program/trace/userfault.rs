//! Hearing of the writes to some pages of another process, through its userfaultfd.

use std::ffi::{c_int, c_ulong, c_void};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;

use super::tracee::Tracee;
use crate::sys::os::Errno;
use crate::translate::host::PAGE_BYTES;

const API: c_ulong = 0xc018_aa3f;
const REGISTER: c_ulong = 0xc020_aa00;
const WAKE: c_ulong = 0x8010_aa02;
const WRITE_PROTECT: c_ulong = 0xc018_aa06;

/// Closing it takes all protection away.
pub(crate) struct WriteFaults(File);

impl WriteFaults {
    /// Takes a copy of a descriptor that `userfaultfd` has given to a process.
    pub fn take_from(process: Tracee, descriptor: u64) -> Result<Self, Errno> {
        let open = |number, first: u64, second: u64| {
            // SAFETY: neither call takes a pointer, and each returns a new descriptor.
            unsafe {
                let opened = Errno::check(libc::syscall(number, first, second, 0))?;
                Ok::<_, Errno>(OwnedFd::from_raw_fd(opened as c_int))
            }
        };
        let owner = open(libc::SYS_pidfd_open, process.0.into(), 0)?;
        let this = Self(open(libc::SYS_pidfd_getfd, owner.as_raw_fd() as u64, descriptor)?.into());
        this.request(API, [0xaa, 0, 0, 0]).map(|()| this)
    }

    /// Has writes to a page of that anonymous mapping wait, even most of those by the kernel.
    pub fn protect(&self, mapping: &Range<u64>, page: u64) -> Result<(), Errno> {
        const FOR_WRITES: u64 = 2;
        self.request(
            REGISTER,
            [mapping.start, mapping.end - mapping.start, FOR_WRITES, 0],
        )?;
        self.request(WRITE_PROTECT, [page, PAGE_BYTES, 1, 0])
    }

    pub fn let_write(&self, page: u64) {
        // These fail only if the page, or its whole process, is gone.
        let _ = (self.request(WRITE_PROTECT, [page, PAGE_BYTES, 0, 0]))
            .or_else(|_| self.request(WAKE, [page, PAGE_BYTES, 0, 0]));
    }

    /// Waits for a write, and returns its page. `None` once the other end of `pipe` is closed.
    pub fn next(&self, pipe: BorrowedFd) -> Option<u64> {
        let mut watched = [self.0.as_raw_fd(), pipe.as_raw_fd()].map(|fd| libc::pollfd {
            fd,
            events: libc::POLLIN,
            revents: 0,
        });
        let mut message = [0; 32];
        // A signal can take a writer away before its message is read.
        while (&self.0).read(&mut message).is_err() {
            // SAFETY: the array is writable, and that long.
            unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as libc::nfds_t, -1) };
            (watched[1].revents == 0).then_some(())?;
        }
        Some(u64::from_ne_bytes(message.as_chunks().0[2]) & !(PAGE_BYTES - 1))
    }

    fn request(&self, request: c_ulong, mut argument: [u64; 4]) -> Result<(), Errno> {
        // SAFETY: no request uses more than these words, and any address is one of the other process.
        Errno::check(unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, &mut argument) })
            .map(drop)
    }
}

/// Starts a child that ends at once. Nothing else is sure to wake a thread that waits for tracees.
pub(crate) fn wake_tracer() -> Result<(), Errno> {
    extern "C" fn end(_: *mut c_void) -> c_int {
        0
    }
    const FLAGS: c_int = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;
    // There is room for a signal's frame too.
    let mut stack = vec![0_u128; 4096];
    let top = stack.as_mut_ptr_range().end.cast();
    // SAFETY: the child uses only that stack, and this thread waits until it has ended.
    Errno::check(unsafe { libc::clone(end, top, FLAGS, ptr::null_mut()) }).map(drop)
}
