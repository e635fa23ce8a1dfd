//! A file's function symbols, by address. Names are read only when they are needed.

use std::ffi::CStr;

use object::LittleEndian as LE;
use object::elf::{SHT_DYNSYM, SHT_SYMTAB, STB_WEAK, STT_FUNC, STT_GNU_IFUNC, Sym64};
use object::read::elf::{SectionHeader, Sym};

use super::cpu_choice;
use super::image::Image;
use super::names::Name;

/// In the order of their starts.
#[derive(Default)]
pub(super) struct Symbols(Vec<Symbol>);

#[derive(Clone, Copy)]
struct Symbol {
    start: u64,
    end: u64,
    /// Where its name is in the file.
    name: usize,
    is_weak: bool,
    /// Whether the code is one version of the routine with this name. That name holds on every CPU.
    is_version: bool,
}

/// The symbols that start at one address.
pub(super) struct Aliases<'a>(&'a [Symbol]);

impl Symbols {
    pub fn read(image: &Image) -> Option<Self> {
        let sections = image.sections()?;
        let table_of = |kind| sections.symbols(LE, &*image.bytes, kind).ok();
        let full = table_of(SHT_SYMTAB).filter(|table| !table.is_empty());
        let table = full.or_else(|| table_of(SHT_DYNSYM))?;
        let names = sections.section(table.string_section()).ok()?.sh_offset(LE) as usize;

        let mut starts = None;
        let mut symbols = Vec::new();
        let has_code = |entry: &&Sym64<LE>| !entry.is_undefined(LE) && entry.st_size(LE) > 0;
        for entry in table.iter().filter(has_code) {
            let symbol = Symbol {
                start: entry.st_value(LE),
                end: entry.st_value(LE).saturating_add(entry.st_size(LE)),
                name: names.saturating_add(entry.st_name(LE) as usize),
                is_weak: entry.st_bind() == STB_WEAK,
                is_version: false,
            };
            match entry.st_type() {
                STT_FUNC => symbols.push(symbol),
                STT_GNU_IFUNC => {
                    let starts = starts.get_or_insert_with(|| image.function_starts());
                    let starts = starts.as_deref().unwrap_or_default();
                    symbols.extend(symbol.versions(image, starts));
                }
                _ => {}
            }
        }
        symbols.sort_unstable_by_key(|symbol| (symbol.start, symbol.end));
        Some(Self(symbols))
    }

    /// The symbols that hold `address`, if any do, and where that changes.
    pub fn at(&self, address: u64) -> (Aliases<'_>, u64) {
        let (before, after) = (self.0).split_at(self.0.partition_point(|it| it.start <= address));
        let next = after.first().map_or(u64::MAX, |next| next.start);
        match before.last().filter(|last| address < last.end) {
            Some(last) => {
                let first = before.partition_point(|it| it.start < last.start);
                (Aliases(&before[first..]), last.end.min(next))
            }
            None => (Aliases(&[]), next),
        }
    }

    pub fn boundaries(&self) -> impl Iterator<Item = u64> {
        let functions = self.0.chunk_by(|one, other| one.start == other.start);
        functions.flat_map(|aliases| [aliases[0].start, self.at(aliases[0].start).1])
    }
}

impl Symbol {
    /// The symbol of an indirect function is its resolver, which the loader calls to choose a version
    /// for the CPU. The versions have no symbols in a stripped library, but the resolver points at them.
    fn versions(self, image: &Image, starts: &[u64]) -> impl Iterator<Item = Self> {
        let code = image.bytes_from(self.start).unwrap_or_default();
        let resolver = &code[..code.len().min((self.end - self.start) as usize)];
        cpu_choice::addresses_taken(resolver, self.start).filter_map(move |start| {
            Some(Self {
                start,
                end: *starts.get(starts.binary_search(&start).ok()? + 1)?,
                is_version: true,
                ..self
            })
        })
    }

    fn name(&self, image: &Image) -> Option<Name> {
        let name = CStr::from_bytes_until_nul(image.bytes.get(self.name..)?).ok()?;
        Some(Name::of_symbol(&name.to_string_lossy()))
    }
}

impl Aliases<'_> {
    /// The one that a programmer is likeliest to know. The order of the table plays no part.
    pub fn best_name(&self, image: &Image) -> Option<Name> {
        let ranked = self.0.iter().filter_map(|symbol| {
            let name = symbol.name(image)?;
            let rank = (!symbol.is_version, name.is_reserved(), symbol.is_weak);
            Some((rank, name.as_str().len(), name))
        });
        ranked.min().map(|(.., name)| name)
    }

    pub fn is_chosen_by_loader(&self) -> bool {
        self.0.iter().any(|symbol| symbol.is_version)
    }
}
