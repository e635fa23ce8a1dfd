//! Asking the kernel about this process's pages and threads, without the heap and without `errno`.

use std::ffi::{CStr, c_int};
use std::fmt::Write;
use std::ops::Range;

use arrayvec::{ArrayString, ArrayVec};

use crate::sys::os::Errno;
use crate::sys::os::raw::syscall;
use crate::sys::procfs::{Mapping, Stat};
use crate::sys::translate::engine::pages::{PagedVec, try_push};
use crate::translate::host::PAGE_BYTES;

/// Pages that are both readable and executable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CodeMapping {
    pub start: u64,
    pub end: u64,
    pub inode: u64,
    /// Whether it is private and not writable, so that no store can change it.
    pub is_sealed: bool,
}

impl CodeMapping {
    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.start < range.end && range.start < self.end
    }
}

struct File(u64);

impl File {
    fn open(path: &CStr) -> Result<Self, Errno> {
        let flags = libc::O_RDONLY | libc::O_CLOEXEC;
        // SAFETY: the path ends in a null.
        unsafe {
            syscall(
                libc::SYS_openat,
                [libc::AT_FDCWD as u64, path.as_ptr() as u64, flags as u64],
            )
        }
        .map(Self)
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<usize, Errno> {
        let arguments = [self.0, into.as_mut_ptr() as u64, into.len() as u64, offset];
        // SAFETY: the buffer is writable for that length.
        unsafe { syscall(libc::SYS_pread64, arguments) }.map(|length| length as usize)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is this value's.
        let _ = unsafe { syscall(libc::SYS_close, [self.0]) };
    }
}

/// Appends them in the order of their addresses.
pub(crate) fn read_code_mappings(mappings: &mut PagedVec<CodeMapping>) -> Result<(), Errno> {
    // `self` has no mappings once the main thread has exited, and emulators know only that name.
    for path in [c"/proc/self/maps", c"/proc/thread-self/maps"] {
        let file = File::open(path)?;
        let (mut buffer, mut offset) = ([0; 1024], 0);
        let mut line = ArrayVec::<u8, { Mapping::BYTES_BEFORE_PATH }>::new();
        while let length @ 1.. = file.read_at(offset, &mut buffer)? {
            offset += length as u64;
            for &byte in &buffer[..length] {
                if byte != b'\n' {
                    let _ = line.try_push(byte);
                } else if let Some(mapping) = code_mapping(&line.take()) {
                    try_push(mappings, mapping)?;
                }
            }
        }
        if offset > 0 {
            break;
        }
    }
    Ok(())
}

fn code_mapping(line: &[u8]) -> Option<CodeMapping> {
    let Mapping {
        range,
        permissions,
        inode,
        ..
    } = Mapping::parse(line)?;
    match permissions {
        [b'r', _, b'x', _] => Some(CodeMapping {
            start: range.start,
            end: range.end,
            inode,
            is_sealed: permissions == b"r-xp",
        }),
        _ => None,
    }
}

/// Tells which pages of a file's private mapping have been written to.
pub(crate) struct PageMap(File);

impl PageMap {
    pub fn open() -> Result<Self, Errno> {
        File::open(c"/proc/thread-self/pagemap").map(Self)
    }

    /// A bit for each of the 64 pages from `start` on.
    pub fn written_pages(&self, start: u64) -> Result<u64, Errno> {
        const PRESENT_OR_SWAPPED: u64 = 0b11 << 62;
        const OF_A_FILE: u64 = 1 << 61;
        let mut entries = [[0; 8]; 64];
        self.0
            .read_at(start / PAGE_BYTES * 8, entries.as_flattened_mut())?;
        let is_written = |entry: u64| entry & PRESENT_OR_SWAPPED != 0 && entry & OF_A_FILE == 0;
        let bits = entries.into_iter().map(u64::from_le_bytes).map(is_written);
        Ok(bits.rfold(0, |mask, bit| mask << 1 | u64::from(bit)))
    }
}

/// A file through which code can be changed.
pub(crate) enum WrittenFile {
    /// `/proc/PID/mem`, or another file of `/proc` with the same mode.
    Memory,
    Regular {
        inode: u64,
    },
}

pub(crate) fn written_file(descriptor: c_int) -> Option<WrittenFile> {
    // SAFETY: all zeros are a valid `stat` and `statfs`, and both are writable.
    unsafe {
        let (mut file, mut system): (libc::stat, libc::statfs) = std::mem::zeroed();
        syscall(libc::SYS_fstat, [descriptor as u64, &raw mut file as u64]).ok()?;
        let is_memory = (file.st_mode, file.st_size) == (libc::S_IFREG | 0o600, 0)
            && syscall(
                libc::SYS_fstatfs,
                [descriptor as u64, &raw mut system as u64],
            )
            .is_ok()
            && i128::from(system.f_type) == libc::PROC_SUPER_MAGIC.into();
        (file.st_mode & libc::S_IFMT == libc::S_IFREG).then_some(match is_memory {
            true => WrittenFile::Memory,
            false => WrittenFile::Regular { inode: file.st_ino },
        })
    }
}

/// Whether a thread of this process is gone.
pub(crate) fn is_gone(thread: u32) -> bool {
    let arguments = [std::process::id().into(), thread.into(), 0];
    // SAFETY: signal 0 only asks whether the thread exists.
    unsafe { syscall(libc::SYS_tgkill, arguments) == Err(Errno(libc::ESRCH)) }
}

/// Unlike [`is_gone`], this is true as soon as the thread can be joined.
pub(crate) fn has_exited(thread: u32) -> bool {
    const PF_EXITING: u32 = 4;
    let flags = || {
        let mut path = ArrayString::<40>::new();
        write!(path, "/proc/self/task/{thread}/stat\0").ok()?;
        let file = File::open(CStr::from_bytes_with_nul(path.as_bytes()).ok()?).ok()?;
        let mut stat = [0; 128];
        let length = file.read_at(0, &mut stat).ok()?;
        Stat::parse(&stat[..length])?.flags()
    };
    flags().map_or_else(|| is_gone(thread), |flags| flags & PF_EXITING != 0)
}

/// The page faults of all threads so far, or `None` where they are not counted.
pub(crate) fn page_faults() -> Option<i64> {
    // SAFETY: all zeros is a valid `rusage`, and it is writable.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        syscall(
            libc::SYS_getrusage,
            [libc::RUSAGE_SELF as u64, &raw mut usage as u64],
        )
        .ok()?;
        usage
    };
    Some(usage.ru_minflt + usage.ru_majflt).filter(|faults| *faults > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_readable_code_is_listed_and_only_private_read_only_code_is_sealed() {
        let sealed = |permissions| {
            let mapping = code_mapping(
                format!("7f00a000-7f00c000 {permissions} 00001000 fe:00 12").as_bytes(),
            )?;
            assert_eq!((mapping.start, mapping.end), (0x7f00_a000, 0x7f00_c000));
            Some(mapping.is_sealed)
        };
        assert_eq!(
            ["r-xp", "rwxp", "r-xs", "--xp", "rw-p"].map(sealed),
            [Some(true), Some(false), Some(false), None, None]
        );
    }
}
