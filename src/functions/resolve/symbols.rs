//! A file's function symbols, by address. Names are demangled only when they are needed.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ffi::CStr;
use std::ops::Range;

use memmap2::MmapMut;
use object::LittleEndian as LE;
use object::elf::{self, Sym64, Versym};
use object::pod::slice_from_all_bytes;
use object::read::elf::{SectionHeader, Sym};

use super::cpu_choice;
use super::elf::{Elf, ElfSection};
use super::names::{Name, without_numbering};
use crate::translate::allocators::SizeArguments;

/// The sections of the stubs through which a file calls into libraries.
const STUB_SECTIONS: [&str; 4] = [".plt", ".plt.got", ".plt.sec", ".iplt"];

#[derive(Default)]
pub(super) struct Symbols {
    /// The symbols, in the order of their starts.
    list: Vec<Symbol>,
    /// The strings of the file's own table, and then those of its debug file's.
    strings: Vec<MmapMut>,
}

#[derive(Clone, Copy)]
struct Symbol {
    start: u64,
    end: u64,
    /// The table of strings that holds the name, and the offset in it. Stubs have no name.
    name: Option<(u8, u32)>,
    /// Whether it is weak, a bare label or only kept for old programs, as second names usually are.
    is_minor: bool,
    /// Whether the code is one version of the routine with this name. That name holds on every CPU.
    is_version: bool,
}

/// What the symbols say of the code at an address.
pub(super) enum CodeKind {
    Function { name: Name, is_version: bool },
    Stubs,
    Unnamed,
}

impl Symbols {
    /// Reads the symbols of `file`, and those that were stripped from it into `debug_file`.
    pub fn read(file: &Elf, debug_file: Option<&Elf>) -> Self {
        let starts = LazyCell::new(|| file.function_starts().unwrap_or_default());
        let mut symbols = Self::default();
        let mut labels = Vec::new();
        for holder in [file].into_iter().chain(debug_file) {
            symbols.add_table(holder, |list, symbol, kind| match kind {
                elf::STT_FUNC => list.push(symbol),
                elf::STT_GNU_IFUNC => list.extend(symbol.versions(file, &starts)),
                _ => labels.push(symbol),
            });
        }
        let stubs = STUB_SECTIONS.iter().filter_map(|name| file.section(name));
        symbols.list.extend(stubs.map(addresses).map(|it| Symbol {
            start: it.start,
            end: it.end,
            name: None,
            is_minor: true,
            is_version: false,
        }));
        symbols.list.sort_unstable_by_key(|it| (it.start, it.end));

        // Assembly often gives its functions no size. Such a label names the code up to the next
        // function, unless it lies inside one.
        labels.retain(|label| symbols.holding(label.start).0.is_empty());
        for mut label in labels {
            let next = starts.get(starts.partition_point(|start| *start <= label.start));
            label.end = label.end.min(*next.unwrap_or(&u64::MAX));
            symbols.list.push(label);
        }
        if !symbols.list.is_sorted_by_key(|it| (it.start, it.end)) {
            symbols.list.sort_unstable_by_key(|it| (it.start, it.end));
        }
        symbols
    }

    /// Calls `add` with each symbol of code and its type, which is `STT_NOTYPE` if it has no size.
    fn add_table(
        &mut self,
        file: &Elf,
        mut add: impl FnMut(&mut Vec<Symbol>, Symbol, u8),
    ) -> Option<()> {
        let full = file.section_of_type(elf::SHT_SYMTAB);
        let table = full.or_else(|| file.section_of_type(elf::SHT_DYNSYM))?;
        let entries = file.data(table)?;
        let entries = slice_from_all_bytes::<Sym64<LE>>(&entries).ok()?;
        let versions = file.section_of_type(elf::SHT_GNU_VERSYM);
        let versions = versions
            .filter(|_| full.is_none())
            .and_then(|it| file.data(it));
        let versions = slice_from_all_bytes::<Versym<LE>>(versions.as_deref().unwrap_or_default());
        let versions = versions.unwrap_or_default();
        let strings = self.strings.len() as u8;
        (self.strings).push(file.data(file.sections.get(table.sh_link(LE) as usize)?)?);

        for (at, entry) in entries.iter().enumerate() {
            let (start, size) = (entry.st_value(LE), entry.st_size(LE));
            let (kind, end) = match entry.st_type() {
                _ if entry.is_undefined(LE) || entry.st_name(LE) == 0 => continue,
                kind @ (elf::STT_FUNC | elf::STT_GNU_IFUNC) if size > 0 => {
                    (kind, start.saturating_add(size))
                }
                elf::STT_FUNC | elf::STT_NOTYPE => {
                    let is_code =
                        |it: &&ElfSection| it.sh_flags(LE) as u32 & elf::SHF_EXECINSTR != 0;
                    let section = file.sections.get(usize::from(entry.st_shndx(LE)));
                    match section.filter(is_code).map(addresses) {
                        Some(code) if code.contains(&start) => (elf::STT_NOTYPE, code.end),
                        _ => continue,
                    }
                }
                _ => continue,
            };
            let is_old =
                (versions.get(at)).is_some_and(|it| it.0.get(LE) & elf::VERSYM_HIDDEN != 0);
            let symbol = Symbol {
                start,
                end,
                name: Some((strings, entry.st_name(LE))),
                is_minor: entry.st_bind() == elf::STB_WEAK || kind == elf::STT_NOTYPE || is_old,
                is_version: false,
            };
            add(&mut self.list, symbol, kind);
        }
        Some(())
    }

    /// What the code at `address` is, and the address at which that changes.
    pub fn at(&self, address: u64) -> (CodeKind, u64) {
        let (aliases, end) = self.holding(address);
        let code = match self.name_of(aliases) {
            Some(name) => CodeKind::Function {
                name,
                is_version: aliases.iter().any(|it| it.is_version),
            },
            None if aliases.iter().any(|it| it.name.is_none()) => CodeKind::Stubs,
            None => CodeKind::Unnamed,
        };
        (code, end)
    }

    pub fn boundaries(&self) -> impl Iterator<Item = u64> {
        let functions = self.list.chunk_by(|one, other| one.start == other.start);
        functions.flat_map(|aliases| [aliases[0].start, self.holding(aliases[0].start).1])
    }

    pub fn allocators(&self) -> impl Iterator<Item = (u64, SizeArguments)> {
        self.list.iter().filter_map(|symbol| {
            let text = self.text_of(symbol)?;
            let name = without_numbering(text.split('@').next()?);
            Some((symbol.start, SizeArguments::of_symbol(name)?))
        })
    }

    fn text_of(&self, symbol: &Symbol) -> Option<Cow<'_, str>> {
        let (table, offset) = symbol.name?;
        let text = self.strings[usize::from(table)].get(offset as usize..)?;
        Some(CStr::from_bytes_until_nul(text).ok()?.to_string_lossy())
    }

    /// The symbols that hold `address`, which all start at one place, and where that changes.
    fn holding(&self, address: u64) -> (&[Symbol], u64) {
        let (before, after) =
            (self.list).split_at(self.list.partition_point(|it| it.start <= address));
        let next = after.first().map_or(u64::MAX, |next| next.start);
        match before.last().filter(|last| address < last.end) {
            Some(last) => {
                let aliases = before.iter().rev().take_while(|it| it.start == last.start);
                (
                    &before[before.len() - aliases.count()..],
                    last.end.min(next),
                )
            }
            None => (&[], next),
        }
    }

    /// Names the code that these symbols share. The order of the table plays no part.
    ///
    /// Identical functions that the compiler or linker merged are all named, as any of them may have
    /// been called. Of one function's several names, the one that a programmer would know is chosen.
    fn name_of(&self, aliases: &[Symbol]) -> Option<Name> {
        let mut ranked = Vec::from_iter(aliases.iter().filter_map(|symbol| {
            let (table, text) = (symbol.name?.0, self.text_of(symbol)?);
            // A full table spells a current version as `name@@1.0`, and an old one as `name@0.9`.
            let (text, version) = text.split_once('@').unwrap_or((&text, "@"));
            let is_minor = symbol.is_minor || !version.starts_with('@');
            let name = Name::of_symbol(text);
            // Templates and inline functions are weak too, but their symbols are mangled.
            let is_mangled = text.starts_with("_Z") || text.starts_with("_R");
            let is_own = is_mangled || !(is_minor || name.is_reserved());
            let rank = (!symbol.is_version, name.is_reserved(), table, is_minor);
            Some((rank, name.as_str().len(), name, is_own))
        }));
        if ranked.len() > 1 && !aliases.iter().any(|it| it.is_version) {
            let own = ranked.iter().filter(|it| it.3).map(|it| &it.2);
            if let Some(merged) = Name::of_merged(own.collect()) {
                return Some(merged);
            }
        }
        ranked.sort_unstable();
        ranked.into_iter().next().map(|it| it.2)
    }
}

impl Symbol {
    /// The symbol of an indirect function is its resolver, which the loader calls to choose a version
    /// for the CPU. The versions have no symbols in a stripped library, but the resolver points at them.
    fn versions(self, file: &Elf, starts: &[u64]) -> Vec<Self> {
        const LONGEST_RESOLVER: usize = 4096;
        let buffer = &mut [0; LONGEST_RESOLVER];
        let buffer = &mut buffer[..LONGEST_RESOLVER.min((self.end - self.start) as usize)];
        let resolver = file.code_at(self.start, buffer).unwrap_or_default();
        let versions = cpu_choice::addresses_taken(resolver, self.start).filter_map(|start| {
            Some(Self {
                start,
                end: *starts.get(starts.binary_search(&start).ok()? + 1)?,
                is_version: true,
                ..self
            })
        });
        versions.collect()
    }
}

fn addresses(section: &ElfSection) -> Range<u64> {
    section.sh_addr(LE)..section.sh_addr(LE).saturating_add(section.sh_size(LE))
}
