//! The executable and the libraries that this process has loaded.

use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::rc::Rc;

use super::names::Name;
use super::object_file::{CodeReader, NamedRange, ObjectFile};
use crate::functions::function::{ChosenBy, Place};
use crate::sys::Interner;
use crate::sys::translate::{LoadedObject, loaded_objects, loader_changes};
use crate::translate::allocators::SizeArguments;

thread_local! {
    /// Spares reading the files again. Each thread has its own, so no lock can be left held by a fork.
    static LATEST: Cell<Option<Rc<Program>>> = const { Cell::new(None) };
}

/// Translated code is made for one list of boundaries, and may outlive the thread that asked for it.
static BOUNDARIES: Interner<Vec<u64>> = Interner::new();

pub(super) struct Program {
    loader_changes: u64,
    objects: Vec<Object>,
    boundaries: OnceCell<&'static [u64]>,
    /// The name of the code that lies in none of the objects.
    elsewhere: Name,
}

struct Object {
    loaded: LoadedObject,
    file: OnceCell<Rc<ObjectFile>>,
}

impl Object {
    fn file(&self) -> &ObjectFile {
        self.file
            .get_or_init(|| ObjectFile::read(&self.loaded).into())
    }
}

impl Program {
    pub fn loaded() -> Rc<Self> {
        let loader_changes = loader_changes();
        let is_current = |it: &Rc<Self>| it.loader_changes == loader_changes;
        let latest = LATEST.try_with(Cell::take).ok().flatten();
        let program = latest.filter(is_current).unwrap_or_else(|| {
            let unread = |loaded| Object {
                loaded,
                file: OnceCell::new(),
            };
            Rc::new(Self {
                loader_changes,
                objects: loaded_objects().into_iter().map(unread).collect(),
                boundaries: OnceCell::new(),
                elsewhere: Name::generated_or_unloaded_code(),
            })
        });
        let _ = LATEST.try_with(|latest| latest.set(Some(Rc::clone(&program))));
        program
    }

    /// Each file's addresses are moved to the start of its range.
    pub fn of_files(files: impl Iterator<Item = (Range<u64>, Rc<ObjectFile>)>) -> Self {
        let object = |(range, file): (Range<u64>, Rc<ObjectFile>)| Object {
            loaded: LoadedObject {
                path: None,
                base: range.start,
                code: vec![range],
            },
            file: file.into(),
        };
        Self {
            loader_changes: 0,
            objects: files.map(object).collect(),
            elsewhere: Name::generated_code(),
            boundaries: OnceCell::new(),
        }
    }

    pub fn file(&self, position: usize) -> &ObjectFile {
        self.objects[position].file()
    }

    pub fn boundaries(&self) -> &'static [u64] {
        self.boundaries.get_or_init(|| {
            let mut boundaries = Vec::new();
            for object @ Object { loaded, .. } in &self.objects {
                boundaries.extend(loaded.code.iter().flat_map(|code| [code.start, code.end]));
                let in_file = object.file().symbols.boundaries();
                boundaries.extend(in_file.map(|address| address.wrapping_add(loaded.base)));
            }
            boundaries.sort_unstable();
            boundaries.dedup();
            BOUNDARIES.intern(boundaries)
        })
    }

    /// Their entries, in order.
    pub fn allocators(&self) -> Vec<(u64, SizeArguments)> {
        let mut entries = Vec::from_iter(self.objects.iter().flat_map(|object| {
            let in_file = object.file().symbols.allocators();
            in_file.map(|(address, size)| (address.wrapping_add(object.loaded.base), size))
        }));
        entries.sort_unstable_by_key(|entry| entry.0);
        entries
    }

    pub fn range_at(&self, address: u64) -> NamedRange {
        let Some((file, in_file, room)) = self.locate(address) else {
            return NamedRange {
                name: self.elsewhere.clone(),
                end: address,
                is_version: false,
            };
        };
        let range = file.range_at(in_file);
        let end = address + room.min(range.end - in_file);
        NamedRange { end, ..range }
    }

    pub fn name_at(&self, address: u64) -> Name {
        self.range_at(address).name
    }

    /// Tells whether the program chose any of these instructions, which are all in one range.
    pub fn chosen_by(&self, reader: &mut CodeReader, sites: &[(u64, u64)]) -> Option<ChosenBy> {
        let mut windows =
            sites.chunk_by(|a, b| a.0 / CodeReader::WINDOW == b.0 / CodeReader::WINDOW);
        windows.find_map(|sites| {
            let first = sites.iter().map(|site| site.0).min()?;
            let (file, in_file, _) = self.locate(first)?;
            file.chosen_by(reader, in_file, sites.iter().map(|site| site.0 - first))
        })
    }

    /// The code must lie in one file.
    pub fn has_lines_in(&self, code: Range<u64>) -> bool {
        let bytes = code.end - code.start;
        (self.locate(code.start))
            .is_some_and(|(file, start, _)| file.has_lines_in(start..start + bytes))
    }

    pub fn place_of(&self, address: u64) -> Place {
        let located = self.locate(address);
        (located.and_then(|(file, in_file, _)| file.place_of(in_file))).unwrap_or_default()
    }

    /// The file, the address as the file has it, and the bytes from there to the end of its segment.
    fn locate(&self, address: u64) -> Option<(&ObjectFile, u64, u64)> {
        self.objects.iter().find_map(|object| {
            let code = (object.loaded.code.iter()).find(|code| code.contains(&address))?;
            let in_file = address.wrapping_sub(object.loaded.base);
            Some((object.file(), in_file, code.end - address))
        })
    }
}
