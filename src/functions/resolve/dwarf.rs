//! Source lines and inlined frames, from DWARF. addr2line's own loader is not used, as it maps files.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, Reader, SectionId};
use object::elf::{self, CompressionHeader64};
use object::read::elf::SectionHeader;
use object::{CompressedData, CompressionFormat, LittleEndian as LE};

use super::debug_file;
use super::elf::Elf;
use super::names::Name;
use crate::functions::function::Place;
use crate::functions::source_file::{Location, SourceFile};

type DwarfBytes = gimli::EndianArcSlice<gimli::LittleEndian>;

pub(super) struct DebugInfo {
    context: Context<DwarfBytes>,
    /// The `.dwp` file of a build with split DWARF.
    package: Option<DwarfPackage<DwarfBytes>>,
    /// The names of inlined functions, by where their symbols lie. Demangling them is slow.
    names: RefCell<HashMap<u64, String>>,
    /// The source files so far, by their paths.
    files: RefCell<HashMap<String, Arc<SourceFile>>>,
    built: SystemTime,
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
            names: RefCell::default(),
            files: RefCell::default(),
            built: file.version()?.modified(),
        })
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
        let mut frame = frames.next().ok()??;
        let mut place = Place {
            at: self.location(frame.location.take()?),
            ..Place::default()
        };
        // The last frame is the function itself.
        while let Some(mut outer) = frames.next().ok()? {
            let name = frame.function.map(|it| self.name(&it.name));
            let call_site = outer.location.take().map(|it| self.location(it));
            place.inlined.push(name.unwrap_or_default());
            place.call_sites.push(call_site.unwrap_or_default());
            frame = outer;
        }
        place.inlined.reverse();
        place.call_sites.reverse();
        Some(place)
    }

    fn location(&self, found: addr2line::Location<'_>) -> Location {
        let mut files = self.files.borrow_mut();
        let file = found.file.map(|path| {
            if !files.contains_key(path) {
                files.insert(path.to_owned(), SourceFile::read(path, self.built).into());
            }
            Arc::clone(&files[path])
        });
        Location {
            file,
            line: found.line,
        }
    }

    fn name(&self, symbol: &DwarfBytes) -> String {
        let demangle = || Name::of_symbol(&String::from_utf8_lossy(symbol)).into();
        let mut names = self.names.borrow_mut();
        let name = names.entry(symbol.offset_id().0).or_insert_with(demangle);
        name.clone()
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
    let data = file.data(section)?;
    if section.sh_flags(LE) & u64::from(elf::SHF_COMPRESSED) == 0 {
        return Some(bytes(&data));
    }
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
