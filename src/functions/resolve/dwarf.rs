//! Source lines and inlined frames, from DWARF. addr2line's own loader is not used, as it maps files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use allocator_api2::alloc::Global;
use gimli::{Dwarf, DwarfPackage, Reader, SectionId};
use object::elf::{self, CompressionHeader64};
use object::read::elf::SectionHeader;
use object::{CompressedData, CompressionFormat, LittleEndian as LE};

use super::debug_file;
use super::elf::Elf;
use super::names::Name;
use crate::functions::function::Place;
use crate::functions::source_file::{Location, SourceFile};
use crate::translate::address_map::AddressMap;

type DwarfBytes = gimli::EndianArcSlice<gimli::LittleEndian>;

pub(super) struct DebugInfo {
    context: Context<DwarfBytes>,
    /// The `.dwp` file of a build with split DWARF.
    package: Option<DwarfPackage<DwarfBytes>>,
    known: RefCell<Known>,
    built: SystemTime,
}

/// An inlined function, and the file and the line that called it. Names and files go by their keys.
#[derive(PartialEq)]
struct Inlining {
    name: Option<u64>,
    file: Option<u64>,
    line: Option<u32>,
}

/// What has been looked up so far.
#[derive(Default)]
struct Known {
    /// The names of inlined functions, by where their symbols lie. Demangling them is slow.
    names: AddressMap<String, Global>,
    /// Each unit has its own copy of a file's path, and the second map goes by where that lies.
    files: HashMap<String, Arc<SourceFile>>,
    files_of_units: AddressMap<Arc<SourceFile>, Global>,
    /// Those of the latest place, innermost first, and what they came to.
    inlinings: Vec<Inlining>,
    inlined: Arc<[String]>,
    call_sites: Arc<[Location]>,
}

impl Known {
    /// Returns its key.
    fn add_file(&mut self, path: &str, built: SystemTime) -> u64 {
        let key = path.as_ptr().addr() as u64;
        self.files_of_units.entry(key).or_insert_with(|| {
            let read = || SourceFile::read(path, built).into();
            Arc::clone(self.files.entry(path.to_owned()).or_insert_with(read))
        });
        key
    }

    /// Returns its key.
    fn add_name(&mut self, symbol: &DwarfBytes) -> u64 {
        let demangle = || Name::of_symbol(&String::from_utf8_lossy(symbol)).into();
        let key = symbol.offset_id().0;
        self.names.entry(key).or_insert_with(demangle);
        key
    }

    fn location(&self, file: Option<u64>, line: Option<u32>) -> Location {
        let file = file.map(|key| Arc::clone(&self.files_of_units[&key]));
        Location { file, line }
    }
}

impl DebugInfo {
    /// Reads the DWARF in `file`, which describes the program or library at `path`.
    pub fn load(file: &Elf, path: &Path) -> Option<Self> {
        let mut dwarf = Dwarf::load(|id| section(file, id, Some(id.name()))).ok()?;
        if let Some(shared) = debug_file::supplement(file) {
            (dwarf.load_sup(|id| section(&shared, id, Some(id.name())))).ok()?;
        }
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);

        let mut package = path.canonicalize().unwrap_or(path.into()).into_os_string();
        package.push(".dwp");
        let package = Elf::open(package.as_ref()).and_then(|file| {
            DwarfPackage::load(|id| section(&file, id, id.dwo_name()), bytes(&[])).ok()
        });
        Some(Self {
            context: Context::from_dwarf(dwarf).ok()?,
            package,
            known: RefCell::default(),
            built: file.version()?.modified(),
        })
    }

    /// A large program often has lines for just a few of its parts.
    pub fn has_lines_in(&self, code: Range<u64>) -> bool {
        let rows = self.context.find_location_range(code.start, code.end);
        rows.is_ok_and(|mut rows| rows.next().is_some())
    }

    pub fn place_of(&self, address: u64) -> Option<Place> {
        let mut lookup = self.context.find_frames(address);
        let mut frames = loop {
            lookup = match lookup {
                LookupResult::Output(frames) => break frames.ok()?,
                LookupResult::Load { load, continuation } => {
                    continuation.resume(self.split_unit(&load).map(Arc::new))
                }
            };
        };
        let known = &mut *self.known.borrow_mut();
        let mut frame = frames.next().ok()??;
        let at = frame.location.take()?;
        let file = at.file.map(|it| known.add_file(it, self.built));
        // The last frame is the function itself.
        let mut inlinings = Vec::new();
        while let Some(outer) = frames.next().ok()? {
            let name = frame.function.map(|it| known.add_name(&it.name));
            let site = outer.location.as_ref();
            let file = site.and_then(|it| Some(known.add_file(it.file?, self.built)));
            let line = site.and_then(|it| it.line);
            inlinings.push(Inlining { name, file, line });
            frame = outer;
        }
        if inlinings != known.inlinings {
            let name = |it: &Inlining| {
                it.name
                    .map_or_else(String::new, |key| known.names[&key].clone())
            };
            let site = |it: &Inlining| known.location(it.file, it.line);
            (known.inlined, known.call_sites) = (
                inlinings.iter().rev().map(name).collect(),
                inlinings.iter().rev().map(site).collect(),
            );
            known.inlinings = inlinings;
        }
        Some(Place {
            at: known.location(file, at.line),
            inlined: Arc::clone(&known.inlined),
            call_sites: Arc::clone(&known.call_sites),
        })
    }

    /// A unit that the compiler left in a `.dwo` file, or that was packed from one.
    fn split_unit(&self, load: &SplitDwarfLoad<DwarfBytes>) -> Option<Dwarf<DwarfBytes>> {
        let find = |it: &DwarfPackage<DwarfBytes>| it.find_cu(load.dwo_id, &load.parent).ok()?;
        self.package.as_ref().and_then(find).or_else(|| {
            let parts = load.comp_dir.iter().chain(&load.path);
            let file = Elf::open(&PathBuf::from_iter(parts.map(|it| OsStr::from_bytes(it))))?;
            let mut dwarf = Dwarf::load(|id| section(&file, id, id.dwo_name())).ok()?;
            let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
            dwarf.make_dwo(&load.parent);
            (unit.dwo_id == Some(load.dwo_id)).then_some(dwarf)
        })
    }
}

/// A section that the file lacks, or that only describes variables and macros, is read as empty.
fn section(file: &Elf, id: SectionId, name: Option<&str>) -> gimli::Result<DwarfBytes> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugTypes};
    let is_needed = ![
        DebugLoc,
        DebugLocLists,
        DebugMacinfo,
        DebugMacro,
        DebugTypes,
    ]
    .contains(&id);
    // A package's index has ranges in every section, and gimli checks them all.
    let name = name.filter(|name| is_needed || name.ends_with(".dwo"));
    Ok((name.and_then(|name| unpacked(file, name))).unwrap_or_else(|| bytes(&[])))
}

fn unpacked(file: &Elf, name: &str) -> Option<DwarfBytes> {
    let Some(section) = file.section(name) else {
        // GNU's older form has another name, and starts with `ZLIB` and the size.
        let data = file.data_of(&name.replacen('.', ".z", 1))?;
        let (size, packed) = data.strip_prefix(b"ZLIB")?.split_first_chunk()?;
        return decompress(CompressionFormat::Zlib, packed, u64::from_be_bytes(*size));
    };
    if section.sh_flags(LE) & u64::from(elf::SHF_COMPRESSED) == 0 {
        return Some(DwarfBytes::new(
            file.shared_data(section)?,
            gimli::LittleEndian,
        ));
    }
    let data = file.data(section)?;
    let (header, packed) = object::from_bytes::<CompressionHeader64<LE>>(&data).ok()?;
    let format = match header.ch_type.get(LE) {
        elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
        elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
        _ => return None,
    };
    decompress(format, packed, header.ch_size.get(LE))
}

fn decompress(
    format: CompressionFormat,
    data: &[u8],
    uncompressed_size: u64,
) -> Option<DwarfBytes> {
    let packed = CompressedData {
        format,
        data,
        uncompressed_size,
    };
    Some(bytes(&packed.decompress().ok()?))
}

fn bytes(data: &[u8]) -> DwarfBytes {
    DwarfBytes::new(data.into(), gimli::LittleEndian)
}
