//! From counts by address to counts by function. All of this runs after the region.

mod call_tree;
mod cpu_choice;
mod debug_file;
#[cfg(feature = "debuginfo")]
mod dwarf;
mod elf;
#[cfg(feature = "debuginfo")]
pub(super) mod frames;
mod kept_files;
mod names;
mod object_file;
mod program;
mod self_counts;
mod symbols;

use std::collections::HashMap;
use std::num::NonZeroU64;

use super::bracket::Bracket;
use super::list::Functions;
use crate::event::Quantity;
use crate::sys::translate::{ALLOCATORS, Executions};
use crate::translate::allocators::SizeArguments;
use crate::translate::traced_path::TracedPath;
use crate::translate::weights::Work;
pub(crate) use kept_files::CodeFile;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FileOffset {
    /// The position of the file in its list.
    pub file: usize,
    pub offset: u64,
}

/// What the translator needs to know of a file's symbols, by offset.
#[derive(Default)]
pub(crate) struct Landmarks {
    pub allocators: HashMap<u64, SizeArguments>,
    /// Where functions start and end, in order.
    pub boundaries: Vec<u64>,
}

impl Landmarks {
    pub fn of(file: CodeFile, with_allocators: bool, with_boundaries: bool) -> Self {
        let mut landmarks = Self::default();
        if !(with_allocators || with_boundaries) {
            return landmarks;
        }
        let file = file.read();
        let offset_of = |address| Some(file.segments.offsets_from(address)?.start);
        if with_allocators {
            let allocators = file.symbols.allocators();
            (landmarks.allocators)
                .extend(allocators.filter_map(|(address, size)| Some((offset_of(address)?, size))));
        }
        if with_boundaries {
            landmarks
                .boundaries
                .extend(file.symbols.boundaries().filter_map(offset_of));
            landmarks.boundaries.sort_unstable();
            landmarks.boundaries.dedup();
        }
        landmarks
    }
}

/// Names the functions of other processes, whose code is known by file and offset. Work with no
/// offset is that of code in no file.
pub(crate) fn of_files(
    files: impl Iterator<Item = CodeFile>,
    runs: impl Iterator<Item = (Option<FileOffset>, Work, u64)>,
    traced: Option<Vec<(TracedPath, Option<FileOffset>)>>,
    quantity: Quantity,
) -> Functions {
    let files = files.map(CodeFile::read_or_recall);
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
    let list = counts.into_functions(&program);
    let call_paths = traced.map(|paths| {
        let paths = paths
            .into_iter()
            .map(|(path, place)| (path, place.map_or(0, address)));
        call_tree::fit(paths, &list, &program)
    });
    Functions::new(NonZeroU64::MIN, list, call_paths).with_costs(costs)
}
