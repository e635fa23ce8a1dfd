//! Reading the parts of an ELF file.
//!
//! Parts are copied and never mapped, because a mapped file that someone cuts short raises SIGBUS.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use memmap2::{MmapMut, MmapOptions};
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache, ReadRef};

use crate::sys::translate::LoadedObject;

pub(super) type ElfSection = SectionHeader64<LE>;

pub(super) struct Elf {
    contents: ElfBytes,
    pub segments: Segments,
    pub sections: Vec<ElfSection>,
    section_names: Vec<u8>,
}

enum ElfBytes {
    File(File, FileVersion),
    Unpacked(Vec<u8>),
}

/// A file as it was when it was opened. Keeping this leaves no descriptor open in the user's process.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct FileVersion {
    pub path: PathBuf,
    pub inode: (u64, u64),
    modified: (i64, i64),
    bytes: u64,
}

#[derive(Clone, Default)]
pub(super) struct Segments(Vec<ProgramHeader64<LE>>);

impl FileVersion {
    #[cfg(feature = "debuginfo")]
    pub fn modified(&self) -> std::time::SystemTime {
        let (seconds, nanoseconds) = self.modified;
        std::time::UNIX_EPOCH + std::time::Duration::new(seconds.max(0) as u64, nanoseconds as u32)
    }

    /// Returns `None` if the file has changed since.
    pub fn reopen(&self) -> Option<Elf> {
        Elf::open(&self.path).filter(|file| file.version() == Some(self))
    }
}

impl Elf {
    pub fn open(path: &Path) -> Option<Self> {
        // Without this flag, opening a named pipe would wait for a writer.
        let mut options = File::options();
        let file = (options.read(true).custom_flags(libc::O_NONBLOCK).open(path)).ok()?;
        let status = file.metadata().ok().filter(|it| it.is_file())?;
        let version = FileVersion {
            path: path.into(),
            inode: (status.dev(), status.ino()),
            modified: (status.mtime(), status.mtime_nsec()),
            bytes: status.len(),
        };
        let headers = Self::headers(&ReadCache::new(&file))?;
        Some(Self {
            contents: ElfBytes::File(file, version),
            ..headers
        })
    }

    /// The file of symbols that Fedora and others compress into a stripped file.
    pub fn mini_debug_info(&self) -> Option<Self> {
        let packed = self.data_of(".gnu_debugdata")?;
        let mut bytes = Vec::new();
        lzma_rs::xz_decompress(&mut &*packed, &mut bytes).ok()?;
        let headers = Self::headers(&*bytes)?;
        Some(Self {
            contents: ElfBytes::Unpacked(bytes),
            ..headers
        })
    }

    /// A file with no contents yet. A program runs without its sections, so those may be damaged.
    fn headers<'a>(data: impl ReadRef<'a>) -> Option<Self> {
        let header = FileHeader64::<LE>::parse(data).ok()?;
        let sections = header.section_headers(LE, data).unwrap_or_default();
        let names = || {
            let index = header.shstrndx(LE, data).ok()?;
            sections.get(index as usize)?.data(LE, data).ok()
        };
        Some(Self {
            contents: ElfBytes::Unpacked(Vec::new()),
            segments: Segments(header.program_headers(LE, data).unwrap_or_default().into()),
            sections: sections.into(),
            section_names: names().unwrap_or_default().into(),
        })
    }

    pub fn version(&self) -> Option<&FileVersion> {
        match &self.contents {
            ElfBytes::File(_, version) => Some(version),
            ElfBytes::Unpacked(_) => None,
        }
    }

    fn len(&self) -> u64 {
        match &self.contents {
            ElfBytes::File(_, version) => version.bytes,
            ElfBytes::Unpacked(bytes) => bytes.len() as u64,
        }
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Option<()> {
        match &self.contents {
            ElfBytes::File(file, _) => file.read_exact_at(into, offset).ok(),
            ElfBytes::Unpacked(bytes) => {
                into.copy_from_slice(bytes.get(offset as usize..)?.get(..into.len())?);
                Some(())
            }
        }
    }

    /// The copy has pages of its own. A large block of heap would change what `malloc` does later.
    fn copy(&self, (offset, bytes): (u64, u64)) -> Option<MmapMut> {
        let bytes = (offset.checked_add(bytes)? <= self.len()).then_some(bytes as usize)?;
        let mut pages = MmapOptions::new().len(bytes).populate().map_anon().ok()?;
        self.read_at(offset, &mut pages).map(|()| pages)
    }

    pub fn data(&self, section: &ElfSection) -> Option<MmapMut> {
        self.copy(section.file_range(LE)?)
    }

    #[cfg(feature = "debuginfo")]
    pub fn shared_data(&self, section: &ElfSection) -> Option<std::sync::Arc<[u8]>> {
        let (offset, bytes) = section.file_range(LE).filter(|it| it.1 <= self.len())?;
        let mut data = std::iter::repeat_n(0, bytes as usize).collect();
        self.read_at(offset, std::sync::Arc::get_mut(&mut data)?)
            .map(|()| data)
    }

    pub fn data_of(&self, name: &str) -> Option<MmapMut> {
        self.data(self.section(name)?)
    }

    pub fn section(&self, name: &str) -> Option<&ElfSection> {
        self.sections.iter().find(|section| {
            let names = self.section_names.get(section.sh_name(LE) as usize..);
            let rest = names.and_then(|it| it.strip_prefix(name.as_bytes()));
            matches!(rest, Some([0, ..]))
        })
    }

    pub fn section_of_type(&self, kind: u32) -> Option<&ElfSection> {
        self.sections.iter().find(|it| it.sh_type(LE) == kind)
    }

    pub fn has_dwarf(&self) -> bool {
        let mut sections = [".debug_info", ".zdebug_info"].into_iter();
        sections.any(|name| self.section(name).is_some())
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        let notes = self.data_of(".note.gnu.build-id")?;
        let mut notes = NoteIterator::<FileHeader64<LE>>::new(LE, 4, &notes).ok()?;
        Some(notes.next().ok()??.desc().into())
    }

    /// The CRC-32 of the whole file, which `.gnu_debuglink` records.
    pub fn checksum(&self) -> Option<u32> {
        const STEP: u64 = 1 << 20;
        let mut hasher = crc32fast::Hasher::new();
        let mut buffer = MmapMut::map_anon(STEP as usize).ok()?;
        for offset in (0..self.len()).step_by(STEP as usize) {
            let part = &mut buffer[..STEP.min(self.len() - offset) as usize];
            self.read_at(offset, part)?;
            hasher.update(part);
        }
        Some(hasher.finalize())
    }

    /// Reads the code at `address`, until `buffer` is full or the segment ends.
    pub fn code_at<'a>(&self, address: u64, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let rest = self.segments.offsets_from(address)?;
        let bytes = buffer.len().min((rest.end - rest.start) as usize);
        self.read_at(rest.start, &mut buffer[..bytes])?;
        Some(&buffer[..bytes])
    }

    /// Where functions start, in rising order, by the unwinder's index. Stripping keeps that.
    pub fn function_starts(&self) -> Option<Vec<u64>> {
        /// Version 1, then three encodings: a 32-bit pointer, a 32-bit count, and pairs of 32-bit
        /// offsets from the index itself. Every linker writes these.
        const USUAL_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

        let index = self.segments.of_type(elf::PT_GNU_EH_FRAME).next()?;
        let bytes = self.copy(index.file_range(LE))?;
        let [USUAL_FORMAT, _, count, pairs @ ..] = bytes.as_chunks::<4>().0 else {
            return None;
        };
        let offsets = pairs.iter().step_by(2).map(|it| i32::from_le_bytes(*it));
        let starts = offsets.map(|it| index.p_vaddr(LE).wrapping_add_signed(it.into()));
        Some(starts.take(u32::from_le_bytes(*count) as usize).collect())
    }
}

impl Segments {
    /// A library that was upgraded after it was loaded would give wrong names.
    pub fn are_loaded_as(&self, loaded: &LoadedObject) -> bool {
        let code = (self.of_type(elf::PT_LOAD)).filter(|it| it.p_flags(LE) & elf::PF_X != 0);
        let extents = code.map(|it| (it.p_vaddr(LE).wrapping_add(loaded.base), it.p_filesz(LE)));
        extents.eq(loaded.code.iter().map(|it| (it.start, it.end - it.start)))
    }

    /// The address that the file gives to the byte at this offset.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.of_type(elf::PT_LOAD).find_map(|segment| {
            let within = offset.checked_sub(segment.p_offset(LE))?;
            (within < segment.p_filesz(LE)).then(|| segment.p_vaddr(LE).wrapping_add(within))
        })
    }

    /// The part of the file from `address` to the end of its segment.
    pub fn offsets_from(&self, address: u64) -> Option<Range<u64>> {
        self.of_type(elf::PT_LOAD).find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr(LE))?;
            let (start, bytes) = segment.file_range(LE);
            let end = start.checked_add(bytes)?;
            (within < bytes).then(|| start + within..end)
        })
    }

    fn of_type(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        self.0.iter().filter(move |it| it.p_type(LE) == kind)
    }
}
