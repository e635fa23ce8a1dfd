//! All the functions of one count.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::num::NonZeroU64;

use super::call_path::{self, CallPath, Tree};
use super::function::{Function, MERGED_SEPARATOR, merge_lines};
use crate::text::{Escaped, Grouped};
use crate::translate::weights::Cost;

/// A count, divided among the functions that it came from. They add up to the total exactly.
///
/// `Display` gives a line for each function, largest first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias("callgrind", "attribution"))]
pub struct Functions {
    pub(super) iterations: NonZeroU64,
    pub(super) list: Vec<Function>,
    pub(super) call_paths: Option<Vec<CallPath>>,
    pub(super) costs: BTreeMap<Cost, u64>,
    /// Set if the list has the user's inlined functions apart.
    pub(super) compiled: Option<Box<Compiled>>,
}

/// What a list with the user's inlined functions was made from. This is what is saved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Compiled {
    pub functions: Functions,
    /// The names of the user's functions.
    pub own: BTreeSet<String>,
}

impl Functions {
    /// The paths must come after their callers, and add up to the counts of their functions.
    pub(super) fn new(
        iterations: NonZeroU64,
        mut list: Vec<Function>,
        mut call_paths: Option<Vec<CallPath>>,
    ) -> Self {
        if let Some(paths) = &mut call_paths {
            let totals = call_path::add_up(paths, list.len());
            for (function, totals) in list.iter_mut().zip(totals) {
                function.call_totals = Some(totals);
            }
        }
        Self {
            iterations,
            list,
            call_paths,
            costs: BTreeMap::new(),
            compiled: None,
        }
    }

    pub(super) fn with_costs(self, costs: BTreeMap<Cost, u64>) -> Self {
        Self { costs, ..self }
    }

    /// For `cycles-modelled:u`, how much of the total each kind of cost makes up. The rest is that of
    /// ordinary instructions. Other events have none.
    pub fn costs(&self) -> impl Iterator<Item = (Cost, u64)> {
        self.costs.iter().map(|(cost, cycles)| (*cost, *cycles))
    }

    /// The whole count.
    pub fn total(&self) -> u64 {
        self.list.iter().map(Function::count).sum()
    }

    /// Every function in which something was counted, largest first.
    pub fn all(&self) -> &[Function] {
        &self.list
    }

    /// The function with exactly this [name](Function::name), if anything was counted in it. Merged
    /// functions are also found by each of their names.
    pub fn get(&self, name: &str) -> Option<&Function> {
        let is_merged = |it: &&Function| it.name.split(MERGED_SEPARATOR).any(|part| part == name);
        let exact = self.list.iter().find(|function| function.name == name);
        exact.or_else(|| self.list.iter().find(is_merged))
    }

    /// The call tree, if [calls](crate::Builder::trace_calls) were traced. The paths of a function add up
    /// to its count.
    pub fn call_paths(&self) -> Option<&[CallPath]> {
        self.call_paths.as_deref()
    }

    /// How many iterations of a benchmark, or runs of a repeat or a command, the counts cover. One
    /// run stands for all if they count the same.
    pub fn iterations(&self) -> u64 {
        self.iterations.get()
    }

    pub(crate) fn independent_of_cpu(mut self) -> Self {
        self.list
            .iter_mut()
            .for_each(|function| function.chosen_by = None);
        self
    }

    /// The counts of both, with a call tree if both have one.
    pub(crate) fn plus(self, other: &Self) -> Self {
        let mut costs = self.costs.clone();
        for (cost, cycles) in other.costs() {
            let sum = costs.entry(cost).or_default();
            *sum = sum.saturating_add(cycles);
        }
        let mut by_name = BTreeMap::<String, Function>::new();
        for mut function in self.list.iter().chain(&other.list).cloned() {
            if let Some(earlier) = by_name.remove(&function.name) {
                function.count = function.count.saturating_add(earlier.count);
                function.lines.extend(earlier.lines);
                merge_lines(&mut function.lines);
            }
            by_name.insert(function.name.clone(), function);
        }
        let mut list = Vec::from_iter(by_name.into_values());
        list.sort_by_key(|function| Reverse(function.count));
        let call_paths = joined_paths([&self, other], &list);
        let iterations = self.iterations.saturating_add(other.iterations.get());
        Self::new(iterations, list, call_paths).with_costs(costs)
    }

    pub(crate) fn over(self, iterations: NonZeroU64) -> Self {
        Self { iterations, ..self }
    }
}

/// The paths of both trees, for a list that has the functions of both.
fn joined_paths(parts: [&Functions; 2], list: &[Function]) -> Option<Vec<CallPath>> {
    parts[0].total().checked_add(parts[1].total())?;
    let by_name: HashMap<&str, usize> = list.iter().map(Function::name).zip(0..).collect();
    let mut tree = Tree::default();
    for part in parts {
        let mut positions = Vec::new();
        for path in part.call_paths()? {
            let caller = path.caller.map(|it| positions[it]);
            let function = by_name[part.list[path.function].name()];
            positions.push(tree.add(caller, function, path.count, path.calls));
        }
    }
    Some(tree.paths)
}

impl fmt::Display for Functions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.total();
        let width = Grouped(total).to_string().len();
        for function in &self.list {
            let count = Grouped(function.count).to_string();
            let percent = 100.0 * function.count as f64 / total as f64;
            let name = Escaped(&function.name);
            writeln!(f, "{count:>width$}  {percent:5.1}%  {name}")?;
        }
        write!(f, "{}  100.0%  total", Grouped(total))
    }
}
