//! A traced process's memory, and which parts of it are code.

use std::collections::BTreeSet;
use std::ffi::{OsStr, c_int};
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::AHashSet;
use allocator_api2::alloc::Global;
use parking_lot::Mutex;

use super::executions::CommandRuns;
use super::guard::Guard;
use super::process;
use crate::functions::{FileOffset, Landmarks};
use crate::sys::procfs::{Fields, Mapping};
use crate::sys::trace::Tracee;
use crate::translate::allocators::SizeArguments;
use crate::translate::code_map::{CodeMap, CodeMapping};
use crate::translate::host::Trust;
use crate::translate::layout::Layout;

/// The supervisor shares it with the workers of the process. A cache is locked first, if it is too.
pub(super) type SharedTraceeMemory = Arc<Mutex<Memory>>;

pub(super) struct Memory {
    file: File,
    pub code: CodeMap<Backing, Global>,
    /// Whether any page may be written through `/proc`.
    is_exposed: bool,
    /// Whether fixed code that had run has changed. Files that are mapped after that may be as short-lived.
    pub has_lost_code: bool,
    /// How often the mappings have been read.
    pub generation: u64,
    pub guard: Option<Guard>,
    /// Whether it has had generated code that may go unchecked, which `madvise` could wipe.
    pub has_had_generated_code: bool,
    /// The starts of its caches, and of those that have copied code of no file.
    pub caches: BTreeSet<u64>,
    pub caches_of_generated_code: BTreeSet<u64>,
}

/// Where the bytes of a mapping come from.
#[derive(Clone)]
pub(super) struct Backing {
    /// Whether they can change with no change to the mappings.
    may_change: bool,
    /// Whether it is likely to stay for as long as the process.
    lasts: bool,
    /// Where it starts in its file, and that file's path.
    file: Option<(u64, PathBuf)>,
    /// The file's number and its landmarks, once code has been taken from it.
    known_file: Option<(usize, Arc<Landmarks>)>,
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
    pub fn open(thread: Tracee, written: &WrittenFiles) -> io::Result<Self> {
        let mut memory = Self {
            file: File::open(process::entry(thread, "mem"))?,
            code: CodeMap(Default::default()),
            is_exposed: false,
            has_lost_code: false,
            generation: 0,
            guard: None,
            has_had_generated_code: false,
            caches: BTreeSet::new(),
            caches_of_generated_code: BTreeSet::new(),
        };
        memory.read_mappings(thread, written)?;
        memory.notice_generated_code();
        Ok(memory)
    }

    pub fn read_mappings(&mut self, thread: Tracee, written: &WrittenFiles) -> io::Result<()> {
        let lines = fs::read(process::entry(thread, "maps"))?;
        let mappings = (lines.split(|byte| *byte == b'\n')).filter_map(Mapping::parse);
        let is_code = |it: &Mapping| it.permissions[2] == b'x' || self.has_code_in(&it.range);
        let describe = |mapping: Mapping| {
            let before = self
                .code
                .at(mapping.range.start)
                .filter(|it| it.inode == mapping.inode);
            let file = path_of(&mapping).map(|path| (mapping.offset, path.into()));
            CodeMapping {
                details: Backing {
                    may_change: self.is_exposed || written.may_change(&mapping),
                    lasts: file.is_some()
                        && before.map_or(!self.has_lost_code, |it| it.details.lasts),
                    file,
                    known_file: before.and_then(|it| it.details.known_file.clone()),
                },
                range: mapping.range,
                permissions: *mapping.permissions,
                inode: mapping.inode,
            }
        };
        self.code = CodeMap(mappings.filter(is_code).map(describe).collect());
        self.generation += 1;
        Ok(())
    }

    /// Returns the unchecked code that `writer` can change. The mappings must then be read again.
    pub fn expose_to(&mut self, writer: WriteTarget) -> Vec<Range<u64>> {
        self.is_exposed |= matches!(writer, WriteTarget::Memory);
        let is_exposed = |mapping: &&CodeMapping<Backing>| match writer {
            WriteTarget::Memory => true,
            WriteTarget::File { inode } => mapping.inode == inode,
        };
        let unchecked = self.code.0.iter().filter(|it| is_unchecked(trust_of(it)));
        Vec::from_iter(unchecked.filter(is_exposed).map(|it| it.range.clone()))
    }

    /// Call it when pages that could be written to have become code.
    pub fn note_patch(
        &mut self,
        thread: Tracee,
        range: &Range<u64>,
        written: &mut WrittenFiles,
    ) -> io::Result<()> {
        let unchecked =
            (self.code.overlapping(range).iter()).filter(|it| is_unchecked(trust_of(it)));
        let parts = Vec::from_iter(unchecked.filter_map(|it| {
            let (offset, _) = it.details.file.as_ref()?;
            Some((it.inode, *offset..offset + (it.range.end - it.range.start)))
        }));
        if parts.is_empty() {
            return Ok(());
        }
        written.patched.extend(parts);
        self.read_mappings(thread, written)
    }

    /// Whether any of the range is code, or has been since it was mapped.
    pub fn has_code_in(&self, range: &Range<u64>) -> bool {
        !self.code.overlapping(range).is_empty()
    }

    /// Whether any of the range is a cache's, or may come to be.
    pub fn is_near_cache(&self, range: &Range<u64>) -> bool {
        let below = self.caches.range(..range.end).next_back();
        below.is_some_and(|start| range.start < Layout::at(*start).board().end)
    }

    /// Returns whether there is now generated code for the first time.
    pub fn notice_generated_code(&mut self) -> bool {
        let is_generated = |it: &CodeMapping<Backing>| {
            is_guardable(it) || (it.details.file.is_none() && is_unchecked(trust_of(it)))
        };
        let is_news = !self.has_had_generated_code && self.code.0.iter().any(is_generated);
        self.has_had_generated_code |= is_news;
        is_news
    }

    pub fn has_guardable_code(&self) -> bool {
        self.code.0.iter().any(is_guardable)
    }

    /// The guard and the mapping of a page that it could guard.
    pub fn guard_of(&mut self, page: u64) -> Option<(&mut Guard, &Range<u64>)> {
        let mapping = self.code.at(page).filter(|it| is_guardable(it))?;
        Some((self.guard.as_mut()?, &mapping.range))
    }

    /// Follows an `mprotect` that has succeeded, if it concerns no cache but this one. Returns whether it has.
    pub fn follow_for(&mut self, cache: Layout, range: &Range<u64>, protection: c_int) -> bool {
        self.has_had_generated_code
            && (self.caches_of_generated_code.iter()).all(|it| *it == cache.range().start)
            && (self.code.overlapping(range).iter()).all(|it| it.details.file.is_none())
            && self.code.follow(range, protection)
    }

    /// The inode and the address of the lowest code, which is the program's own unless that is a static PIE.
    pub fn first_code(&self) -> (u64, u64) {
        self.code
            .0
            .first()
            .map_or((0, 0), |it| (it.inode, it.range.start))
    }

    /// How the code at `address` is kept from going stale. `None` if it cannot be run.
    pub fn trust_at(&self, address: u64) -> Option<Trust> {
        trust_of(self.code.at(address)?)
    }

    /// The place in a file from which `address` is mapped, if there is one. With no list of files to add
    /// to, this fails for a mapping that it is asked about for the first time.
    pub fn try_place_of(
        &mut self,
        address: u64,
        files: Option<(Tracee, &mut CommandRuns)>,
    ) -> Option<Option<FileOffset>> {
        let CodeMapping {
            range,
            details: mapping,
            ..
        } = self.code.at_mut(address)?;
        let Some((start, path)) = &mapping.file else {
            return Some(None);
        };
        if mapping.known_file.is_none() {
            let (thread, files) = files?;
            let number = files.file_number(thread, path);
            mapping.known_file = Some((number, files.landmarks_of(number)));
        }
        let offset = start + (address - range.start);
        Some((mapping.known_file.as_ref()).map(|it| FileOffset { file: it.0, offset }))
    }

    pub fn inode_at(&self, address: u64) -> u64 {
        self.code.at(address).map_or(0, |it| it.inode)
    }

    pub fn allocator_at(&self, address: u64) -> Option<SizeArguments> {
        let CodeMapping {
            range,
            details: mapping,
            ..
        } = self.code.at(address)?;
        let offset = mapping.file.as_ref()?.0 + (address - range.start);
        mapping
            .known_file
            .as_ref()?
            .1
            .allocators
            .get(&offset)
            .copied()
    }

    /// The function that holds `address`, and the place in its file where that starts.
    pub fn function_at(&self, address: u64) -> Option<(Range<u64>, Option<FileOffset>)> {
        let CodeMapping { range, details, .. } = self.code.at(address)?;
        let (Some((first, _)), Some((file, landmarks))) = (&details.file, &details.known_file)
        else {
            return Some((range.clone(), None));
        };
        let (offset, boundaries) = (first + (address - range.start), &landmarks.boundaries);
        let (before, after) = boundaries.split_at(boundaries.partition_point(|it| *it <= offset));
        let start = before.last().map_or(*first, |it| *it.max(first));
        let end = (after.first()).map_or(range.end, |it| {
            range.end.min(address.saturating_add(it - offset))
        });
        let place = FileOffset {
            file: *file,
            offset: start,
        };
        Some((address - (offset - start)..end, Some(place)))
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
}

pub(super) fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}

pub(super) fn is_unchecked(trust: Option<Trust>) -> bool {
    matches!(trust, Some(Trust::Fixed | Trust::Revocable))
}

fn is_guardable(mapping: &CodeMapping<Backing>) -> bool {
    let Backing {
        may_change, file, ..
    } = &mapping.details;
    mapping.permissions == *b"rwxp" && mapping.inode == 0 && file.is_none() && !may_change
}

fn path_of<'a>(mapping: &Mapping<'a>) -> Option<&'a Path> {
    match mapping.path {
        b"[vdso]" => Some(Path::new("vdso")),
        path @ [b'/', ..] => Some(Path::new(OsStr::from_bytes(path))),
        _ => None,
    }
}

/// `None` if it cannot be run from a copy.
fn trust_of(mapping: &CodeMapping<Backing>) -> Option<Trust> {
    let Backing {
        may_change, lasts, ..
    } = mapping.details;
    match &mapping.permissions {
        b"r-xp" if !may_change && lasts => Some(Trust::Fixed),
        b"r-xp" if !may_change => Some(Trust::Revocable),
        // A checked copy could not read these. One that can change is run in place, a step at a time.
        b"--xp" if !may_change => Some(Trust::Fixed),
        [b'-', b'-', ..] => None,
        [_, _, b'x', _] => Some(Trust::Checked),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_that_is_writable_or_shared_is_checked() {
        let trust_in = |permissions: &[u8; 4], may_change, lasts| {
            trust_of(&CodeMapping {
                range: 0..1,
                permissions: *permissions,
                inode: 0,
                details: Backing {
                    may_change,
                    lasts,
                    file: None,
                    known_file: None,
                },
            })
        };
        for (permissions, lasts, trust) in [
            (b"r-xp", true, Some(Trust::Fixed)),
            (b"r-xp", false, Some(Trust::Revocable)),
            (b"r-xs", true, Some(Trust::Checked)),
            (b"rwxp", true, Some(Trust::Checked)),
            (b"--xp", false, Some(Trust::Fixed)),
            (b"rw-p", true, None),
        ] {
            assert_eq!(
                trust_in(permissions, false, lasts),
                trust,
                "{permissions:?}"
            );
        }
        assert_eq!(trust_in(b"r-xp", true, true), Some(Trust::Checked));
    }
}
