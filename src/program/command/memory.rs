//! A traced process's memory, and which parts of it are code.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::executions::Executions;
use super::process;
use crate::functions::FileOffset;
use crate::sys::procfs::Mapping;
use crate::sys::trace::Tracee;
use crate::translate::host::Trust;

pub(super) struct Memory {
    file: File,
    /// In the order of their addresses.
    code: Vec<CodeMapping>,
}

struct CodeMapping {
    range: Range<u64>,
    trust: Trust,
    /// Where it starts in its file, and that file's path.
    file: Option<(u64, PathBuf)>,
    /// The file's number, once code has been taken from it.
    file_number: Option<usize>,
}

impl Memory {
    pub fn open(thread: Tracee) -> io::Result<Self> {
        let mut memory = Self {
            file: File::open(process::entry(thread, "mem"))?,
            code: Vec::new(),
        };
        memory.read_mappings(thread)?;
        Ok(memory)
    }

    pub fn read_mappings(&mut self, thread: Tracee) -> io::Result<()> {
        let lines = fs::read(process::entry(thread, "maps"))?;
        self.code = lines
            .split(|byte| *byte == b'\n')
            .filter_map(code_mapping)
            .collect();
        Ok(())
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
        files: &mut Executions,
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

    /// A path that a system call is given.
    pub fn read_path(&self, address: u64) -> Option<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let length = self.file.read_at(&mut bytes, address).ok()?;
        let path = bytes[..length].split(|byte| *byte == 0).next()?;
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
fn code_mapping(line: &[u8]) -> Option<CodeMapping> {
    let mapping = Mapping::parse(line)?;
    let path = match mapping.path {
        b"[vdso]" => Some(Path::new("vdso")),
        path @ [b'/', ..] => Some(Path::new(OsStr::from_bytes(path))),
        _ => None,
    };
    let trust = match mapping.permissions {
        b"r-xp" if path.is_some() => Trust::Fixed,
        // A checked copy could not read it.
        b"--xp" => Trust::Fixed,
        // This one can change unseen as well, so it is run in place, a step at a time.
        b"--xs" => return None,
        // A compiler that runs in the process flips its pages often, and each flip would empty the cache.
        [_, _, b'x', _] => Trust::Checked,
        _ => return None,
    };
    Some(CodeMapping {
        range: mapping.range,
        trust,
        file: path.map(|path| (mapping.offset, path.into())),
        file_number: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_is_writable_shared_or_generated_is_checked() {
        let read = |rest| code_mapping(format!("7f00a000-7f00c000 {rest}").as_bytes());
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
