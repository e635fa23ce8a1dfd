//! Fixing what a command reads from the kernel's random files.
//!
//! The files open as they always do. After a read, the thread calls `getrandom` for the same buffer,
//! and so gets the next bytes of its fixed series, or real ones if it is not to have a series.

use std::ffi::c_long;
use std::fs;

use super::injection::Injection;
use super::process;
use crate::sys::Errno;
use crate::sys::trace::Tracee;
use crate::translate::syscalls::Syscall;

pub(super) const READS: [c_long; 5] = [
    libc::SYS_read,
    libc::SYS_pread64,
    libc::SYS_readv,
    libc::SYS_preadv,
    libc::SYS_preadv2,
];

/// A line with a UUID of version 4. Each `x` is random, and `y` has two random bits.
const UUID: &[u8] = b"xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx\n";

#[derive(Clone, Copy)]
pub(super) enum RandomFile {
    Device,
    Uuid,
}

impl RandomFile {
    /// The one that the call reads, if any.
    pub fn read_by(thread: Tracee, call: &Syscall) -> Option<Self> {
        let path = fs::read_link(process::descriptor(thread, call.int(0))).ok()?;
        let is_device = path.ends_with("dev/urandom") || path.ends_with("dev/random");
        (is_device.then_some(Self::Device)).or_else(|| {
            path.ends_with("proc/sys/kernel/random/uuid")
                .then_some(Self::Uuid)
        })
    }

    /// Replaces the `length` bytes that the call has read.
    pub fn refill(
        self,
        calls: &mut Injection,
        call: &Syscall,
        mut length: u64,
    ) -> Result<(), Errno> {
        let [_, first, ..] = call.arguments;
        if [libc::SYS_read, libc::SYS_pread64].contains(&call.number) {
            return self.refill_buffer(calls, first, length);
        }
        for vector in (first..).step_by(size_of::<libc::iovec>()) {
            if length == 0 {
                break;
            }
            let part = calls.thread.peek(vector + 8)?.min(length);
            self.refill_buffer(calls, calls.thread.peek(vector)?, part)?;
            length -= part;
        }
        Ok(())
    }

    fn refill_buffer(self, calls: &mut Injection, start: u64, length: u64) -> Result<(), Errno> {
        match self {
            Self::Device => calls.call(libc::SYS_getrandom, [start, length]).map(drop),
            Self::Uuid if length == UUID.len() as u64 => {
                calls.call(libc::SYS_getrandom, [start, length])?;
                let mut line = UUID.to_vec();
                for (address, character) in (start..).zip(&mut line) {
                    let random = calls.thread.peek(address & !7)? >> (address % 8 * 8);
                    *character = match *character {
                        b'x' => b"0123456789abcdef"[random as usize % 16],
                        b'y' => b"89ab"[random as usize % 4],
                        fixed => fixed,
                    };
                }
                calls.thread.write(start, &line)
            }
            Self::Uuid => Ok(()),
        }
    }
}
