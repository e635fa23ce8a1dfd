//! The call tree, and the totals that it gives each function.

use std::collections::HashMap;

use super::function::CallTotals;

/// A function, as it was reached through one chain of callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallPath {
    pub(super) caller: Option<usize>,
    pub(super) function: usize,
    pub(super) count: u64,
    pub(super) calls: u64,
    pub(super) inclusive: u64,
}

impl CallPath {
    /// The position of the caller's path, which is an earlier one. `None` at the top of the tree.
    pub fn caller(&self) -> Option<usize> {
        self.caller
    }

    /// The function's position in [`Functions::all`](super::Functions::all).
    pub fn function(&self) -> usize {
        self.function
    }

    /// What was counted in the function itself on this path.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Its count with those of all the paths below it.
    pub fn inclusive(&self) -> u64 {
        self.inclusive
    }

    /// How often the caller made the call. It is 0 if the call came before the region.
    pub fn calls(&self) -> u64 {
        self.calls
    }
}

/// A tree that is being built, in which a caller has one path for each function.
#[derive(Default)]
pub(super) struct Tree {
    pub paths: Vec<CallPath>,
    positions: HashMap<(Option<usize>, usize), usize>,
}

impl Tree {
    /// Returns the path's position.
    pub fn add(&mut self, caller: Option<usize>, function: usize, count: u64, calls: u64) -> usize {
        let at = *self.positions.entry((caller, function)).or_insert_with(|| {
            self.paths.push(CallPath {
                caller,
                function,
                count: 0,
                calls: 0,
                inclusive: 0,
            });
            self.paths.len() - 1
        });
        self.paths[at].count += count;
        self.paths[at].calls += calls;
        at
    }
}

/// Works out each path's inclusive count, and returns the totals of each function.
pub(super) fn add_up(paths: &mut [CallPath], functions: usize) -> Vec<CallTotals> {
    for at in (0..paths.len()).rev() {
        paths[at].inclusive += paths[at].count;
        if let Some(caller) = paths[at].caller {
            paths[caller].inclusive += paths[at].inclusive;
        }
    }

    let mut totals = vec![CallTotals::default(); functions];
    for (path, is_recursive) in marking_recursion(paths, functions) {
        let totals = &mut totals[path.function];
        totals.calls = totals.calls.saturating_add(path.calls);
        // A recursive call's count is part of the outermost call's already.
        if !is_recursive {
            totals.inclusive += path.inclusive;
        }
    }
    totals
}

/// Each path of a tree of so many functions, and whether its function is among its callers.
pub fn marking_recursion(
    paths: &[CallPath],
    functions: usize,
) -> impl Iterator<Item = (&CallPath, bool)> {
    let mut times_on_stack = vec![0_usize; functions];
    depth_first(paths).filter_map(move |visit| match visit {
        Visit::Enter(path) => {
            times_on_stack[path.function] += 1;
            Some((path, times_on_stack[path.function] > 1))
        }
        Visit::Leave(path) => {
            times_on_stack[path.function] -= 1;
            None
        }
    })
}

enum Visit<'a> {
    Enter(&'a CallPath),
    Leave(&'a CallPath),
}

/// Does not recurse, since a tree can be a million calls deep.
fn depth_first(paths: &[CallPath]) -> impl Iterator<Item = Visit<'_>> {
    // The last link is to the first path at the top.
    let (mut first_callees, mut next_siblings) = (vec![None; paths.len() + 1], Vec::new());
    for (at, path) in paths.iter().enumerate() {
        next_siblings.push(first_callees[path.caller.unwrap_or(paths.len())].replace(at));
    }
    let (mut next, mut inside) = (first_callees[paths.len()], None);
    std::iter::from_fn(move || match next {
        Some(at) => {
            (next, inside) = (first_callees[at], Some(at));
            Some(Visit::Enter(&paths[at]))
        }
        None => {
            let at = inside?;
            (next, inside) = (next_siblings[at], paths[at].caller);
            Some(Visit::Leave(&paths[at]))
        }
    })
}
