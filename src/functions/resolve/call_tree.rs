//! From the paths that were traced to a tree of named functions.

use std::collections::HashMap;

use super::program::Program;
use crate::functions::call_path::{CallPath, Tree};
use crate::functions::function::Function;
use crate::translate::traced_path::TracedPath;

/// Makes a tree in which the paths of each function add up to its count.
///
/// The trace has the bracket too. A function with no count is left out, and its callees move up. Of
/// the others, the earliest paths give up what is too much. What the trace lacks, as it can for a
/// thread that was still running or a library that the region loaded, goes to the top of the tree.
pub(super) fn fit(
    traced: impl Iterator<Item = (TracedPath, u64)>,
    functions: &[Function],
    program: &Program,
) -> Vec<CallPath> {
    let by_name: HashMap<&str, usize> = functions.iter().map(Function::name).zip(0..).collect();
    let mut by_address = HashMap::new();
    let mut tree = Tree::default();
    let mut positions: Vec<Option<usize>> = Vec::new();
    for (path, address) in traced {
        let caller = path.caller.and_then(|caller| positions[caller]);
        let look_up = || by_name.get(program.name_at(address).as_str()).copied();
        let function = *by_address.entry(address).or_insert_with(look_up);
        let add = |function| tree.add(caller, function, path.instructions, path.calls);
        positions.push(function.map(add).or(caller));
    }

    let mut unplaced = Vec::from_iter(functions.iter().map(Function::count));
    for path in tree.paths.iter_mut().rev() {
        path.count = path.count.min(unplaced[path.function]);
        unplaced[path.function] -= path.count;
    }
    for (function, count) in unplaced.into_iter().enumerate().filter(|it| it.1 > 0) {
        tree.add(None, function, count, 0);
    }
    without_empty_branches(tree.paths)
}

fn without_empty_branches(paths: Vec<CallPath>) -> Vec<CallPath> {
    let mut is_needed = vec![false; paths.len()];
    for (at, path) in paths.iter().enumerate().rev() {
        is_needed[at] |= path.count > 0;
        if let Some(caller) = path.caller {
            is_needed[caller] |= is_needed[at];
        }
    }
    let mut kept = Vec::new();
    let mut positions = Vec::new();
    for (path, is_needed) in paths.into_iter().zip(is_needed) {
        positions.push(kept.len());
        let caller = path.caller.map(|caller| positions[caller]);
        kept.extend(is_needed.then_some(CallPath { caller, ..path }));
    }
    kept
}
