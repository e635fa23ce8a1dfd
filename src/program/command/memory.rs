//! A traced process's memory, and which parts of it are code.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use ahash::AHashSet;

use super::executions::CommandRuns;
use super::process;
use crate::functions::FileOffset;
use crate::sys::procfs::{Fields, Mapping};
use crate::sys::trace::Tracee;
use crate::translate::host::Trust;

pub(super) struct Memory {
    file: File,
    /// In the order of their addresses.
    code: Vec<TraceeMapping>,
    written: Rc<RefCell<WrittenFiles>>,
    /// Whether any page may be written through `/proc`.
    is_exposed: bool,
}

struct TraceeMapping {
    range: Range<u64>,
    trust: Trust,
    /// Where it starts in its file, and that file's path.
    file: Option<(u64, PathBuf)>,
    inode: u64,
    /// The file's number, once code has been taken from it.
    file_number: Option<usize>,
}

/// A file that has been opened for writing, through which the kernel may change code.
#[derive(Clone, Copy)]
pub(super) enum WriteTarget {
    /// `/proc/PID/mem`. The id may be one of another namespace, so it is taken for that of any process.
    Memory,
    File {
        inode: u64,
    },
}

/// The files whose mappings can change with no change to the mappings. They are known by inode alone,
/// since some file systems give `maps` another device than `stat`. A mix-up only costs time.
#[derive(Default)]
pub(super) struct WrittenFiles {
    opened: AHashSet<u64>,
    /// Parts that a process may have its own copy of, which `madvise` can throw away.
    patched: AHashSet<(u64, Range<u64>)>,
}

impl WriteTarget {
    pub fn of_descriptor(thread: Tracee, descriptor: i32) -> Option<Self> {
        let details = Fields::read(format_args!("{thread}/fdinfo/{descriptor}"));
        let flags = i32::from_str_radix(details.get("flags")?, 8).ok()?;
        let link = process::descriptor(thread, descriptor);
        let path = fs::read_link(&link).ok()?;
        let is_id = |name: &OsStr| name.as_bytes().iter().all(u8::is_ascii_digit);
        if flags & libc::O_ACCMODE == libc::O_RDONLY {
            None
        } else if path.ends_with("mem") && path.parent()?.file_name().is_some_and(is_id) {
            Some(Self::Memory)
        } else {
            // Asking the file system could wait for a FUSE server that is itself being traced.
            let known = details.word("ino", 0).map(|inode| Self::File { inode });
            known.or_else(|| Self::of_path(&link))
        }
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        let inode = fs::metadata(path).ok()?.ino();
        Some(Self::File { inode })
    }
}

impl WrittenFiles {
    pub fn note(&mut self, writer: WriteTarget) {
        if let WriteTarget::File { inode } = writer {
            self.opened.insert(inode);
        }
    }

    /// The kernel executes no file that is open for writing.
    pub fn note_exec(&mut self, thread: Tracee) {
        if let Some(WriteTarget::File { inode }) =
            WriteTarget::of_path(&process::entry(thread, "exe"))
        {
            self.opened.remove(&inode);
        }
    }

    fn may_change(&self, mapping: &Mapping) -> bool {
        let part = mapping.offset..mapping.offset + (mapping.range.end - mapping.range.start);
        let is_patched = |it: &(u64, _)| it.0 == mapping.inode && overlap(&it.1, &part);
        mapping.path.starts_with(b"/memfd:")
            || self.opened.contains(&mapping.inode)
            || self.patched.iter().any(is_patched)
    }
}

impl Memory {
    pub fn open(thread: Tracee, written: Rc<RefCell<WrittenFiles>>) -> io::Result<Self> {
        let mut memory = Self {
            file: File::open(process::entry(thread, "mem"))?,
            code: Vec::new(),
            written,
            is_exposed: false,
        };
        memory.read_mappings(thread)?;
        Ok(memory)
    }

    pub fn read_mappings(&mut self, thread: Tracee) -> io::Result<()> {
        let lines = fs::read(process::entry(thread, "maps"))?;
        let written = self.written.borrow();
        let may_change = |mapping: &Mapping| self.is_exposed || written.may_change(mapping);
        let lines = lines.split(|byte| *byte == b'\n');
        self.code = Vec::from_iter(lines.filter_map(|line| code_mapping(line, may_change)));
        Ok(())
    }

    /// Returns the fixed code that `writer` can change. The mappings must then be read again.
    pub fn expose_to(&mut self, writer: WriteTarget) -> Vec<Range<u64>> {
        self.is_exposed |= matches!(writer, WriteTarget::Memory);
        let is_exposed = |mapping: &&TraceeMapping| match writer {
            WriteTarget::Memory => true,
            WriteTarget::File { inode } => mapping.inode == inode,
        };
        let fixed = self.code.iter().filter(|it| it.trust == Trust::Fixed);
        Vec::from_iter(fixed.filter(is_exposed).map(|it| it.range.clone()))
    }

    /// Call it when pages that could be written to have become code.
    pub fn note_patch(&mut self, thread: Tracee, range: &Range<u64>) -> io::Result<()> {
        let fixed =
            (self.code.iter()).filter(|it| it.trust == Trust::Fixed && overlap(range, &it.range));
        let parts = Vec::from_iter(fixed.filter_map(|it| {
            let (offset, _) = it.file.as_ref()?;
            Some((it.inode, *offset..offset + (it.range.end - it.range.start)))
        }));
        if parts.is_empty() {
            return Ok(());
        }
        self.written.borrow_mut().patched.extend(parts);
        self.read_mappings(thread)
    }

    /// Reads the mappings again if `address` is no code. A stack can grow into new code with no
    /// system call.
    pub fn look_for_code(&mut self, thread: Tracee, address: u64) -> io::Result<()> {
        match self.trust_at(address) {
            Some(_) => Ok(()),
            None => self.read_mappings(thread),
        }
    }

    pub fn has_code_in(&self, range: &Range<u64>) -> bool {
        self.code
            .iter()
            .any(|mapping| overlap(range, &mapping.range))
    }

    /// Where the lowest code lies, which is the program's own unless that is a static PIE.
    pub fn first_code(&self) -> u64 {
        self.code.first().map_or(0, |mapping| mapping.range.start)
    }

    /// How the code at `address` is kept from going stale. `None` if it cannot be run.
    pub fn trust_at(&self, address: u64) -> Option<Trust> {
        Some(self.code[self.position(address)?].trust)
    }

    /// The place in a file from which `address` is mapped.
    pub fn place_of(
        &mut self,
        thread: Tracee,
        address: u64,
        files: &mut CommandRuns,
    ) -> Option<FileOffset> {
        let position = self.position(address)?;
        let mapping = &mut self.code[position];
        let (start, path) = mapping.file.as_ref()?;
        Some(FileOffset {
            file: *mapping
                .file_number
                .get_or_insert_with(|| files.file_number(thread, path)),
            offset: start + (address - mapping.range.start),
        })
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> bool {
        self.file.read_exact_at(into, address).is_ok()
    }

    /// The bytes from `address` on, with zeros for those that are not there.
    pub fn read_padded<const N: usize>(&self, address: u64) -> [u8; N] {
        let mut bytes = [0; N];
        let _ = self.file.read_at(&mut bytes, address);
        bytes
    }

    /// A path that a system call is given.
    pub fn read_path(&self, address: u64) -> Option<PathBuf> {
        let bytes: [u8; libc::PATH_MAX as usize] = self.read_padded(address);
        let path = bytes.split(|byte| *byte == 0).next()?;
        Some(OsStr::from_bytes(path).into())
    }

    fn position(&self, address: u64) -> Option<usize> {
        let position = self
            .code
            .partition_point(|mapping| mapping.range.end <= address);
        self.code
            .get(position)?
            .range
            .contains(&address)
            .then_some(position)
    }
}

pub(super) fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}

/// The code that a line of `maps` describes, if it describes any.
fn code_mapping(line: &[u8], may_change: impl Fn(&Mapping) -> bool) -> Option<TraceeMapping> {
    let mapping = Mapping::parse(line)?;
    let path = match mapping.path {
        b"[vdso]" => Some(Path::new("vdso")),
        path @ [b'/', ..] => Some(Path::new(OsStr::from_bytes(path))),
        _ => None,
    };
    let trust = match mapping.permissions {
        b"r-xp" if path.is_some() && !may_change(&mapping) => Trust::Fixed,
        // A checked copy could not read these. One that can change is run in place, a step at a time.
        b"--xp" if !may_change(&mapping) => Trust::Fixed,
        [b'-', b'-', ..] => return None,
        // A compiler that runs in the process flips its pages often, and each flip would empty the cache.
        [_, _, b'x', _] => Trust::Checked,
        _ => return None,
    };
    Some(TraceeMapping {
        range: mapping.range,
        trust,
        file: path.map(|path| (mapping.offset, path.into())),
        inode: mapping.inode,
        file_number: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_is_writable_shared_or_generated_is_checked() {
        let read = |rest| code_mapping(format!("7f00a000-7f00c000 {rest}").as_bytes(), |_| false);
        for (rest, trust) in [
            ("r-xp 00001000 fe:00 12     /lib/a.so", Some(Trust::Fixed)),
            ("r-xp 00000000 00:00 0      [vdso]", Some(Trust::Fixed)),
            ("r-xs 00001000 fe:00 12     /lib/a.so", Some(Trust::Checked)),
            ("rwxp 00001000 fe:00 12     /lib/a.so", Some(Trust::Checked)),
            ("r-xp 00000000 00:00 0 ", Some(Trust::Checked)),
            ("--xp 00000000 00:00 0 ", Some(Trust::Fixed)),
            ("rw-p 00001000 fe:00 12     /lib/a.so", None),
        ] {
            assert_eq!(read(rest).map(|it| it.trust), trust, "{rest}");
        }
        let mapping = read("r-xp 00001000 fe:00 12     /my programs/a b").unwrap();
        assert_eq!(mapping.file, Some((0x1000, "/my programs/a b".into())));
    }
}
