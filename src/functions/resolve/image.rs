//! An ELF file's bytes, found by the addresses that it gives them.

use std::path::Path;

use memmap2::Mmap;
use object::LittleEndian as LE;
use object::elf::{FileHeader64, PF_X, PT_GNU_EH_FRAME, PT_LOAD, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionTable};

use crate::sys::translate::{LoadedObject, map_file};

pub(super) struct Image {
    pub bytes: Mmap,
    segments: Vec<ProgramHeader64<LE>>,
}

impl Image {
    pub fn open(path: &Path) -> Option<Self> {
        let bytes = map_file(path).ok()?;
        let header = FileHeader64::<LE>::parse(&*bytes).ok()?;
        let segments = header.program_headers(LE, &*bytes).ok()?.to_vec();
        Some(Self { bytes, segments })
    }

    /// A library that was upgraded after it was loaded would give wrong names.
    pub fn is_loaded_as(&self, loaded: &LoadedObject) -> bool {
        let code = self
            .segments(PT_LOAD)
            .filter(|it| it.p_flags(LE) & PF_X != 0);
        let extents = code.map(|it| (it.p_vaddr(LE).wrapping_add(loaded.base), it.p_filesz(LE)));
        extents.eq(loaded.code.iter().map(|it| (it.start, it.end - it.start)))
    }

    pub fn sections(&self) -> Option<SectionTable<'_, FileHeader64<LE>>> {
        let header = FileHeader64::<LE>::parse(&*self.bytes).ok()?;
        header.sections(LE, &*self.bytes).ok()
    }

    #[cfg(feature = "cli")]
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        self.segments(PT_LOAD).find_map(|segment| {
            let within = offset.checked_sub(segment.p_offset(LE))?;
            (within < segment.p_filesz(LE)).then(|| segment.p_vaddr(LE).wrapping_add(within))
        })
    }

    /// The bytes from `address` to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        self.segments(PT_LOAD).find_map(|segment| {
            let offset = address.checked_sub(segment.p_vaddr(LE))?;
            let bytes = segment.data(LE, &*self.bytes).ok()?;
            bytes.get(offset as usize..).filter(|it| !it.is_empty())
        })
    }

    /// Where functions start, in rising order, by the unwinder's index. Stripping keeps that.
    pub fn function_starts(&self) -> Option<Vec<u64>> {
        /// Version 1, then three encodings: a 32-bit pointer, a 32-bit count, and pairs of 32-bit
        /// offsets from the index itself. Every linker writes these.
        const USUAL_FORMAT: [u8; 4] = [1, 0x1b, 0x03, 0x3b];

        let index = self.segments(PT_GNU_EH_FRAME).next()?;
        let words = index.data(LE, &*self.bytes).ok()?.as_chunks::<4>().0;
        let [USUAL_FORMAT, _, count, pairs @ ..] = words else {
            return None;
        };
        let offsets = pairs.iter().step_by(2).map(|it| i32::from_le_bytes(*it));
        let starts = offsets.map(|it| index.p_vaddr(LE).wrapping_add_signed(it.into()));
        Some(starts.take(u32::from_le_bytes(*count) as usize).collect())
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        self.segments.iter().filter(move |it| it.p_type(LE) == kind)
    }
}
