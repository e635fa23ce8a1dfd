//! From counts by address to counts by function. All of this runs after the region.

mod call_tree;
mod cpu_choice;
mod debug_file;
#[cfg(feature = "debuginfo")]
mod dwarf;
mod elf;
pub(super) mod files;
#[cfg(feature = "debuginfo")]
pub(super) mod frames;
mod names;
mod object_file;
mod program;
mod self_counts;
mod symbols;

use std::num::NonZeroU64;

use super::bracket::Bracket;
use super::list::Functions;
use crate::event::Quantity;
use crate::sys::translate::Executions;
use program::Program;
use self_counts::SelfCounts;

/// The rising addresses at which the functions of this process start and end.
pub(crate) fn boundaries() -> &'static [u64] {
    Program::loaded().boundaries()
}

pub(crate) fn resolve(executions: &Executions, bracket: Bracket, quantity: Quantity) -> Functions {
    let program = Program::loaded();
    let mut counts = SelfCounts::of(executions, quantity, &program);
    let overhead = SelfCounts::of(bracket.empty, quantity, &program);
    counts.take_off(&overhead, bracket.regions, &program.name_at(bracket.holder));
    let list = counts.into_functions(&program);
    // The trace has no count of branches.
    let traced = (executions.call_paths()).filter(|_| quantity == Quantity::Instructions);
    let call_paths = traced.map(|paths| call_tree::fit(paths, &list, &program));
    Functions::new(NonZeroU64::MIN, list, call_paths)
}
