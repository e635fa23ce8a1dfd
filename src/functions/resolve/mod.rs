//! From counts by address to counts by function. All of this runs after the region.

mod call_tree;
mod cpu_choice;
mod debug_file;
#[cfg(feature = "debuginfo")]
mod dwarf;
mod elf;
#[cfg(feature = "debuginfo")]
pub(super) mod frames;
mod names;
mod object_file;
mod program;
mod self_counts;
mod symbols;

use std::num::NonZeroU64;
use std::path::PathBuf;

use super::bracket::Bracket;
use super::list::Functions;
use crate::event::Quantity;
use crate::sys::translate::{ALLOCATORS, Executions};
use crate::translate::allocators::SizeArguments;
use crate::translate::weights::Work;
use elf::Elf;
use object_file::ObjectFile;
use program::Program;
use self_counts::SelfCounts;

/// The rising addresses at which the functions of this process start and end.
pub(crate) fn boundaries() -> &'static [u64] {
    Program::loaded().boundaries()
}

/// Tells the translator where this process's allocators are. Returns whether it has any.
pub(crate) fn find_allocators() -> bool {
    !(ALLOCATORS.get_or_init(|| Program::loaded().allocators())).is_empty()
}

pub(crate) fn resolve(executions: &Executions, bracket: Bracket, quantity: Quantity) -> Functions {
    let program = Program::loaded();
    let mut counts = SelfCounts::of(executions, quantity, &program);
    let overhead = SelfCounts::of(bracket.empty, quantity, &program);
    counts.take_off(&overhead, bracket.regions, &program.name_at(bracket.holder));
    let costs = std::mem::take(&mut counts.costs);
    let list = counts.into_functions(&program);
    // The trace has no count of branches.
    let traced = (executions.call_paths()).filter(|_| quantity == Quantity::Instructions);
    let call_paths = traced.map(|paths| call_tree::fit(paths, &list, &program));
    Functions::new(NonZeroU64::MIN, list, call_paths).with_costs(costs)
}

/// The files are laid out this far apart, as if one process had loaded them all.
const SPACING: u64 = 1 << 40;

/// An executable or a library.
pub(crate) struct CodeFile {
    /// The path that the command knew. It names code that has no symbol, and leads to a debug file.
    pub path: PathBuf,
    /// Where the file can be read, if it still can.
    pub contents: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileOffset {
    /// The position of the file in its list.
    pub file: usize,
    pub offset: u64,
}

impl CodeFile {
    fn read(self) -> ObjectFile {
        ObjectFile::new(self.path, self.contents.as_deref().and_then(Elf::open))
    }
}

/// The offsets of the entries of a file's allocators.
pub(crate) fn allocators_in(file: CodeFile) -> Vec<(u64, SizeArguments)> {
    let file = file.read();
    let at_offset = |(address, size)| Some((file.segments.offsets_from(address)?.start, size));
    file.symbols.allocators().filter_map(at_offset).collect()
}

/// Names the functions of other processes, whose code is known by file and offset. Work with no
/// offset is that of code in no file.
pub(crate) fn of_files(
    files: impl Iterator<Item = CodeFile>,
    runs: impl Iterator<Item = (Option<FileOffset>, Work, u64)>,
    quantity: Quantity,
) -> Functions {
    let files = files.map(CodeFile::read);
    let start_of = |file: usize| (file as u64 + 1) * SPACING;
    let extents = (0..).map(|file| start_of(file)..start_of(file + 1));
    let program = Program::of_files(extents.zip(files));
    let address = |it: FileOffset| {
        let in_file = program.file(it.file).segments.address_of(it.offset);
        start_of(it.file) + in_file.unwrap_or(0) % SPACING
    };
    let sites = runs.map(|(place, work, runs)| (place.map_or(0, address), work, runs));
    let mut counts = SelfCounts::of_sites(sites, quantity, &program);
    let costs = std::mem::take(&mut counts.costs);
    Functions::new(NonZeroU64::MIN, counts.into_functions(&program), None).with_costs(costs)
}
