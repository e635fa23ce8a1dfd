//! Giving the user's functions their own counts, even where they were inlined.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::function::{Function, Line, Place, locations_of, merge_lines};
use super::list::{Compiled, Functions};

/// The functions as the compiler left them, with their call paths and all that was inlined into them.
pub fn as_compiled(functions: &Functions) -> &Functions {
    (functions.compiled.as_ref()).map_or(functions, |it| &it.functions)
}

/// The names of the functions, inlined or not, that are mostly in the user's files. The compiler gives
/// a few instructions of a library's function the line of its caller.
pub fn in_own_files(functions: &Functions) -> BTreeSet<&str> {
    let mut balances = BTreeMap::<&str, i128>::new();
    for function in &as_compiled(functions).list {
        for line in &function.lines {
            let names = [&function.name].into_iter().chain(line.inlined());
            for (name, at) in names.zip(locations_of(line)) {
                let sign = at
                    .file
                    .as_ref()
                    .map_or(0, |it| if it.is_own { 1 } else { -1 });
                *balances.entry(name).or_default() += sign * i128::from(line.count);
            }
        }
    }
    balances.retain(|_, balance| *balance > 0);
    balances.into_keys().collect()
}

impl Functions {
    /// Moves each line to the innermost of its inlined functions that `is_own`. The user's functions
    /// then keep their counts whether or not the compiler inlines them.
    pub(crate) fn with_inlined(self, is_own: impl Fn(&str) -> bool) -> Self {
        let (mut own, nowhere) = (BTreeSet::new(), Place::default());
        let mut by_name = BTreeMap::<&String, Function>::new();
        for function in &self.list {
            let lines = function.lines.iter().map(|it| (&it.place, it.count));
            let whole = (function.lines.is_empty()).then_some((&nowhere, function.count));
            for (place, count) in lines.chain(whole) {
                let inlined = &place.inlined;
                let depth = inlined.iter().rposition(|it| is_own(it));
                let name = depth.map_or(&function.name, |it| &inlined[it]);
                let empty = || Function {
                    name: name.clone(),
                    count: 0,
                    chosen_by: None,
                    is_own: is_own(name),
                    lines: Vec::new(),
                    call_totals: None,
                };
                let owner = by_name.entry(name).or_insert_with(empty);
                owner.count += count;
                owner.chosen_by = owner.chosen_by.max(function.chosen_by);
                let place = place.inside(depth.map_or(0, |it| it + 1));
                owner.lines.push(Line { place, count });
            }
        }
        let mut list = Vec::from_iter(by_name.into_values().map(|mut function| {
            own.extend(function.is_own.then(|| function.name.clone()));
            merge_lines(&mut function.lines);
            function
        }));
        list.retain(|function| function.count > 0);
        list.sort_by_key(|function| Reverse(function.count));
        let by_owner = Self::new(self.iterations, list, None).with_costs(self.costs.clone());
        let functions = self;
        Self {
            compiled: Some(Box::new(Compiled { functions, own })),
            ..by_owner
        }
    }
}
