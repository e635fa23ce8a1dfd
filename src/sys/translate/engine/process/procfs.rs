//! Asking the kernel about this process's pages and threads, without the heap and without `errno`.

use std::ffi::{CStr, c_int};
use std::fmt::Write;

use arrayvec::{ArrayString, ArrayVec};

use crate::sys::os::Errno;
use crate::sys::os::raw::syscall;
use crate::sys::procfs::{Mapping, Stat};
use crate::sys::translate::engine::pages::{PagedVec, try_push};
use crate::translate::code_map::CodeMapping;
use crate::translate::host::PAGE_BYTES;

/// What a mapping of code belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    /// A file that has a private, writable mapping too, as the loader makes them.
    Library,
    Other,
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

/// Appends those that are both readable and executable, in the order of their addresses.
pub(crate) fn read_code_mappings(mappings: &mut PagedVec<CodeMapping<Owner>>) -> Result<(), Errno> {
    // `self` has no mappings once the main thread has exited, and emulators know only that name.
    for path in [c"/proc/self/maps", c"/proc/thread-self/maps"] {
        let file = File::open(path)?;
        let (mut buffer, mut offset) = ([0; 4096], 0);
        let mut line = ArrayVec::<u8, { Mapping::BYTES_BEFORE_PATH }>::new();
        while let length @ 1.. = file.read_at(offset, &mut buffer)? {
            offset += length as u64;
            for &byte in &buffer[..length] {
                if byte != b'\n' {
                    let _ = line.try_push(byte);
                } else if let Some(mapping) = Mapping::parse(&line.take()) {
                    note_mapping(mappings, mapping)?;
                }
            }
        }
        if offset > 0 {
            break;
        }
    }
    Ok(())
}

fn note_mapping(mappings: &mut PagedVec<CodeMapping<Owner>>, line: Mapping) -> Result<(), Errno> {
    let mapping = CodeMapping {
        range: line.range,
        permissions: *line.permissions,
        inode: line.inode,
        details: Owner::Other,
    };
    if mapping.is_readable_code() {
        return try_push(mappings, mapping);
    } else if line.permissions == b"rw-p" && line.inode != 0 {
        let code = (mappings.iter_mut().rev()).take_while(|it| it.inode == line.inode);
        code.for_each(|it| it.details = Owner::Library);
    }
    Ok(())
}

/// Whether this is the only thread of its process.
pub(crate) fn is_alone() -> bool {
    const LINKS_OF_A_FOLDER: u64 = 2;
    // SAFETY: all zeros are a valid `stat`, it is writable, and the path ends in a null.
    unsafe {
        let mut folder: libc::stat = std::mem::zeroed();
        let arguments = [
            libc::AT_FDCWD as u64,
            c"/proc/self/task".as_ptr() as u64,
            &raw mut folder as u64,
            0,
        ];
        syscall(libc::SYS_newfstatat, arguments).is_ok() && folder.st_nlink == LINKS_OF_A_FOLDER + 1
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
    use crate::sys::translate::engine::pages::Pages;

    #[test]
    fn only_readable_code_is_listed_and_a_library_is_known_by_its_data() {
        let mut mappings = PagedVec::new_in(Pages);
        for rest in [
            "r-xp 0 0:0 1",
            "rw-p 0 0:0 1",
            "--xp 0 0:0 2",
            "r-xp 0 0:0 3",
            "rw-s 0 0:0 3",
            "rwxp 0 0:0 0",
            "rw-p 0 0:0 0",
        ] {
            let line = format!("7f00a000-7f00c000 {rest}");
            note_mapping(&mut mappings, Mapping::parse(line.as_bytes()).unwrap()).unwrap();
        }
        assert_eq!(
            Vec::from_iter(
                mappings
                    .iter()
                    .map(|it| (it.inode, it.details, it.is_sealed()))
            ),
            [
                (1, Owner::Library, true),
                (3, Owner::Other, true),
                (0, Owner::Other, false)
            ]
        );
    }
}
