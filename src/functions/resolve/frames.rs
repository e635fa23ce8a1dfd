//! What a file says about the stack frames of its code: whose they are, and where the caller's lies.

use std::collections::HashMap;
use std::path::Path;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindSection, X86_64,
};
use memmap2::MmapMut;
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use super::elf::Elf;
use super::object_file::ObjectFile;

pub(crate) struct FrameTable {
    file: ObjectFile,
    /// The addresses and the bytes of `.eh_frame_hdr` and `.eh_frame`.
    tables: Option<[(u64, MmapMut); 2]>,
    has_inlined: bool,
    frames: HashMap<u64, UnwoundFrame>,
}

/// A frame, while one instruction of its function runs.
pub(crate) struct UnwoundFrame {
    /// The innermost function that was inlined there comes first, and the symbol last.
    pub functions: Vec<String>,
    pub layout: Option<FrameLayout>,
}

/// A frame's top is the caller's stack pointer. The return address lies just below that.
#[derive(Clone, Copy)]
pub(crate) struct FrameLayout {
    /// Whether the top is found from `rbp`, and not from `rsp`.
    pub has_frame_pointer: bool,
    pub distance_to_top: i64,
    /// Where the caller's `rbp` is from the top, if it has been saved.
    pub saved_frame_pointer: Option<i64>,
}

impl FrameTable {
    /// Inlined functions are named only if `has_inlined`, as loading a library's DWARF is slow.
    pub fn open(path: &Path, has_inlined: bool) -> Self {
        let elf = Elf::open(path);
        let section = |name| {
            let (elf, section) = elf
                .as_ref()
                .and_then(|elf| Some((elf, elf.section(name)?)))?;
            Some((section.sh_addr(LE), elf.data(section)?))
        };
        Self {
            tables: section(".eh_frame_hdr")
                .zip(section(".eh_frame"))
                .map(Into::into),
            file: ObjectFile::new(path.into(), elf),
            has_inlined,
            frames: HashMap::new(),
        }
    }

    pub fn symbol_at(&self, offset: u64) -> Option<String> {
        let address = self.file.segments.address_of(offset)?;
        Some(self.file.range_at(address).name.into())
    }

    pub fn frame_at(&mut self, offset: u64) -> Option<&UnwoundFrame> {
        if !self.frames.contains_key(&offset) {
            let address = self.file.segments.address_of(offset)?;
            let place = self.has_inlined.then(|| self.file.place_of(address));
            let inlined = place.flatten().unwrap_or_default().inlined;
            let frame = UnwoundFrame {
                functions: inlined
                    .iter()
                    .cloned()
                    .rev()
                    .chain(self.symbol_at(offset))
                    .collect(),
                layout: self.layout_at(address),
            };
            self.frames.insert(offset, frame);
        }
        self.frames.get(&offset)
    }

    fn layout_at(&self, address: u64) -> Option<FrameLayout> {
        let [index, rules] = self.tables.as_ref()?;
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(index.0)
            .set_eh_frame(rules.0);
        let index = EhFrameHdr::new(&index.1, LittleEndian)
            .parse(&bases, 8)
            .ok()?;
        let (rules, mut context) = (EhFrame::new(&rules.1, LittleEndian), UnwindContext::new());
        let row = (index.table()?)
            .unwind_info_for_address(
                &rules,
                &bases,
                &mut context,
                address,
                EhFrame::cie_from_offset,
            )
            .ok()?;
        let &CfaRule::RegisterAndOffset {
            register: register @ (X86_64::RSP | X86_64::RBP),
            offset,
        } = row.cfa()
        else {
            return None;
        };
        Some(FrameLayout {
            has_frame_pointer: register == X86_64::RBP,
            distance_to_top: offset,
            saved_frame_pointer: match row.register(X86_64::RBP) {
                RegisterRule::Offset(offset) => Some(offset),
                _ => None,
            },
        })
    }
}
