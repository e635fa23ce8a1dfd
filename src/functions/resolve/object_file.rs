//! What is known of the file of an executable or a library.

#[cfg(feature = "debuginfo")]
use std::cell::OnceCell;
use std::env;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::elf::SHT_SYMTAB;

#[cfg(feature = "debuginfo")]
use super::dwarf::DebugInfo;
use super::elf::{Elf, FileVersion, Segments};
use super::names::Name;
use super::symbols::{CodeKind, Symbols};
use super::{cpu_choice, debug_file};
use crate::functions::function::{ChosenBy, Place};
use crate::sys::translate::LoadedObject;

/// This path opens even after the executable has been rebuilt or deleted.
const EXECUTABLE: &str = "/proc/self/exe";

/// An object has only a path if its file cannot be read, or is no longer the one that was loaded.
#[derive(Default)]
pub(super) struct ObjectFile {
    path: PathBuf,
    version: Option<FileVersion>,
    pub segments: Segments,
    pub symbols: Symbols,
    /// The file that has its DWARF, which may be the same one.
    #[cfg(feature = "debuginfo")]
    dwarf_file: Option<FileVersion>,
    #[cfg(feature = "debuginfo")]
    debug_info: OnceCell<Option<DebugInfo>>,
}

/// A range of code that has one name.
pub(super) struct NamedRange {
    pub name: Name,
    pub end: u64,
    /// Whether the loader chose it for the CPU, from several versions of a routine.
    pub is_version: bool,
}

/// Keeps one file open, for reading the code of its functions in turn.
#[derive(Default)]
pub(super) struct CodeReader(Option<(FileVersion, Option<Elf>)>);

impl ObjectFile {
    pub fn read(loaded: &LoadedObject) -> Self {
        let path = loaded.path.as_deref().unwrap_or(Path::new(EXECUTABLE));
        let shown = loaded.path.clone().or_else(|| env::current_exe().ok());
        let file = Elf::open(path).filter(|file| file.segments.are_loaded_as(loaded));
        Self::new(shown.unwrap_or(path.into()), file)
    }

    /// `path` is where the program found `file`, which may since have been moved or deleted.
    pub fn new(path: PathBuf, file: Option<Elf>) -> Self {
        let Some(file) = file else {
            return Self {
                path,
                ..Self::default()
            };
        };
        let has_symbols = file.section_of_type(SHT_SYMTAB).is_some();
        let is_whole = has_symbols && (file.has_dwarf() || !cfg!(feature = "debuginfo"));
        let find = || debug_file::find(&file, &path).or_else(|| file.mini_debug_info());
        let debug_file = (!is_whole).then(find).flatten();
        #[cfg(feature = "debuginfo")]
        let with_dwarf = [&file]
            .into_iter()
            .chain(&debug_file)
            .find(|it| it.has_dwarf());
        Self {
            version: file.version().cloned(),
            symbols: Symbols::read(&file, debug_file.as_ref()),
            #[cfg(feature = "debuginfo")]
            dwarf_file: with_dwarf.and_then(Elf::version).cloned(),
            #[cfg(feature = "debuginfo")]
            debug_info: OnceCell::new(),
            segments: file.segments,
            path,
        }
    }

    /// The range that holds `address`. It never ends past its segment.
    pub fn range_at(&self, address: u64) -> NamedRange {
        let (code, end) = self.symbols.at(address);
        let room = match self.segments.offsets_from(address) {
            Some(rest) => rest.end - rest.start,
            None if self.version.is_some() => 0,
            None => u64::MAX,
        };
        let (name, is_version) = match code {
            CodeKind::Function { name, is_version } => (name, is_version),
            CodeKind::Stubs => (Name::of_stubs(&self.path), false),
            CodeKind::Unnamed => (Name::of_unnamed_code(&self.path), false),
        };
        NamedRange {
            name,
            end: end.min(address.saturating_add(room)),
            is_version,
        }
    }

    /// Tells whether the program chose any of the instructions at these offsets from `address`.
    pub fn chosen_by(
        &self,
        reader: &mut CodeReader,
        address: u64,
        offsets: impl Iterator<Item = u64> + Clone,
    ) -> Option<ChosenBy> {
        const LONGEST_INSTRUCTION: usize = 15;
        let version = self.version.as_ref()?;
        reader.0.take_if(|(open, _)| open.inode != version.inode);
        let (_, file) = (reader.0).get_or_insert_with(|| (version.clone(), version.reopen()));
        let mut buffer = [0; CodeReader::WINDOW as usize + LONGEST_INSTRUCTION];
        let buffer = buffer.get_mut(..offsets.clone().max()? as usize + LONGEST_INSTRUCTION)?;
        let code = file.as_ref()?.code_at(address, buffer)?;
        cpu_choice::depends_on_cpu(code, offsets).then_some(ChosenBy::Program)
    }
}

#[cfg(feature = "debuginfo")]
impl ObjectFile {
    pub fn has_lines_in(&self, code: Range<u64>) -> bool {
        self.debug_info().is_some_and(|it| it.has_lines_in(code))
    }

    pub fn place_of(&self, address: u64) -> Option<Place> {
        self.debug_info()?.place_of(address)
    }

    fn debug_info(&self) -> Option<&DebugInfo> {
        let load = || DebugInfo::load(&self.dwarf_file.as_ref()?.reopen()?, &self.path);
        self.debug_info.get_or_init(load).as_ref()
    }
}

#[cfg(not(feature = "debuginfo"))]
impl ObjectFile {
    pub fn has_lines_in(&self, _: Range<u64>) -> bool {
        false
    }

    pub fn place_of(&self, _: u64) -> Option<Place> {
        None
    }
}

impl CodeReader {
    /// The offsets that are given to [`ObjectFile::chosen_by`] must be below this.
    pub const WINDOW: u64 = 8192;
}
