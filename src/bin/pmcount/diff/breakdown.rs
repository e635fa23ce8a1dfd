//! The change of one figure, divided among the functions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use num_traits::{Signed, Zero};
use pmcount::functions::{Cost, Function, Line};

use crate::shared::annotation::paths::moved_files;
use crate::shared::attribution::{Attributed, SourceLine};
use crate::shared::number::{self, Number};

/// How many functions a failed gate names.
pub const MOST_RISES: usize = 5;
/// Deeper inlining is mostly that of the standard library.
const MOST_INLINED: usize = 4;

/// Moves are looked for among this many of the largest changes.
const MOST_MOVED: usize = 20;

/// A figure in both files, for one operation.
#[derive(Clone, Default)]
pub struct Pair {
    pub old: Number,
    pub new: Number,
    pub change: Number,
}

impl Pair {
    pub fn percent(&self) -> Option<Number> {
        (!self.old.is_zero()).then(|| &self.change * number::whole(100) / &self.old)
    }

    /// What is left without these parts.
    pub fn less<'a>(&self, parts: impl IntoIterator<Item = &'a Self>) -> Self {
        parts.into_iter().fold(self.clone(), |rest, part| Self {
            old: rest.old - &part.old,
            new: rest.new - &part.new,
            change: rest.change - &part.change,
        })
    }
}

/// The old function and the new, where they ran.
type Sides<'a> = [Option<&'a Function>; 2];

pub struct FunctionChange<'a> {
    pub name: &'a str,
    pub count: Pair,
    sides: Sides<'a>,
}

impl<'a> FunctionChange<'a> {
    pub fn is_cpu_dependent(&self) -> bool {
        self.sides.iter().flatten().any(|it| it.is_cpu_dependent())
    }

    pub fn is_own(&self) -> bool {
        self.sides.iter().flatten().any(|it| it.is_own())
    }

    /// Whether this one's fall is about that one's rise, and one of them runs on one side only. That
    /// is what renaming, extracting or inlining a function does.
    fn has_moved_to(&self, other: &Self) -> bool {
        let (fall, rise) = (-&self.count.change, &other.count.change);
        let is_one_sided = self.sides[1].is_none() || other.sides[0].is_none();
        is_one_sided && fall.is_positive() && (rise - &fall).abs() * number::whole(10) <= fall
    }

    /// `None` if it has no lines in a file where it ran.
    fn lines(&self) -> Option<impl Iterator<Item = (usize, &'a Line)> + use<'a>> {
        let has_lines = self.sides.iter().flatten().all(|it| !it.lines().is_empty());
        let of_side = |(side, function): (usize, Option<&'a Function>)| {
            (function.into_iter().flat_map(Function::lines)).map(move |line| (side, line))
        };
        has_lines.then(|| self.sides.into_iter().enumerate().flat_map(of_side))
    }
}

pub struct Breakdown<'a> {
    pub sides: [Attributed<'a>; 2],
    /// The functions whose figures differ, largest change first.
    pub changed: Vec<FunctionChange<'a>>,
    /// How many functions ran in either file.
    functions: usize,
}

impl<'a> Breakdown<'a> {
    pub fn of(old: Attributed<'a>, new: Attributed<'a>) -> Self {
        let mut by_name = HashMap::<&str, Sides<'a>>::new();
        for (side, attribution) in [&old, &new].into_iter().enumerate() {
            for function in attribution.functions.all() {
                by_name.entry(function.name()).or_default()[side] = Some(function);
            }
        }
        let mut breakdown = Self {
            sides: [old, new],
            changed: Vec::new(),
            functions: by_name.len(),
        };
        let differing = by_name
            .into_iter()
            .filter(|(_, sides)| breakdown.differ(*sides));
        let mut changed = Vec::from_iter(differing.map(|(name, sides)| FunctionChange {
            name,
            count: breakdown.pair(sides.map(|it| it.map_or(0, Function::count))),
            sides,
        }));
        changed.sort_by_cached_key(|it| (by_size(&it.count), it.name));
        breakdown.changed = changed;
        breakdown
    }

    /// The largest of the functions whose figures are the same in both files.
    pub fn unchanged(&self, most: usize) -> Vec<FunctionChange<'a>> {
        let changed = HashSet::<&str>::from_iter(self.changed.iter().map(|it| it.name));
        let [old, new] = self.sides.each_ref().map(|side| side.functions);
        let same = new.all().iter().filter(|it| !changed.contains(it.name()));
        Vec::from_iter(same.take(most).map(|function| {
            let sides = [old.get(function.name()), Some(function)];
            FunctionChange {
                name: function.name(),
                count: self.pair(sides.map(|it| it.map_or(0, Function::count))),
                sides,
            }
        }))
    }

    pub fn total(&self) -> Pair {
        self.pair(self.sides.each_ref().map(|side| side.functions.total()))
    }

    /// For modelled cycles, the kind of cost that rose most, if it rose by more than ordinary instructions.
    pub fn risen_cost(&self) -> Option<(Cost, Pair)> {
        let mut cycles = BTreeMap::<Cost, [u64; 2]>::new();
        for (side, attribution) in self.sides.iter().enumerate() {
            for (cost, count) in attribution.functions.costs() {
                cycles.entry(cost).or_default()[side] = count;
            }
        }
        let costs = Vec::from_iter(cycles.into_iter().map(|(cost, it)| (cost, self.pair(it))));
        let ordinary = self.total().less(costs.iter().map(|it| &it.1)).change;
        let greatest = costs.into_iter().max_by_key(|it| it.1.change.clone());
        greatest.filter(|it| it.1.change.is_positive() && it.1.change > ordinary)
    }

    /// How many functions are not among `listed`, and what they come to.
    pub fn others(&self, listed: &[&FunctionChange<'_>]) -> (usize, Pair) {
        let rest = self.total().less(listed.iter().map(|it| &it.count));
        (self.functions - listed.len(), rest)
    }

    pub fn has_calls(&self) -> bool {
        self.sides.iter().all(Attributed::has_calls)
    }

    pub fn has_lines(&self) -> bool {
        self.sides.iter().all(Attributed::has_lines)
    }

    /// The pairs of functions between which cost has moved: from the first to the second.
    pub fn moves(&self) -> Vec<[&FunctionChange<'a>; 2]> {
        let largest = || self.changed.iter().take(MOST_MOVED);
        let mut unpaired = Vec::from_iter(largest());
        let pair = |from| {
            let at = (unpaired.iter()).position(|to| FunctionChange::has_moved_to(from, to))?;
            Some([from, unpaired.remove(at)])
        };
        largest().filter_map(pair).collect()
    }

    /// The functions that rose, by how much more than has only moved to them.
    fn all_rises(&self) -> Vec<&FunctionChange<'a>> {
        let moves = self.moves();
        let mut rises = Vec::from_iter(
            self.changed
                .iter()
                .filter(|it| it.count.change.is_positive()),
        );
        rises.sort_by_cached_key(|it| {
            let sources = moves.iter().filter(|[_, to]| to.name == it.name);
            Reverse(sources.fold(it.count.change.clone(), |net, [from, _]| {
                net + &from.count.change
            }))
        });
        rises
    }

    /// The functions that rose most.
    pub fn rises(&self) -> Vec<&FunctionChange<'a>> {
        self.all_rises().into_iter().take(MOST_RISES).collect()
    }

    /// The project's own function that rose most. It may be the caller of those that rose more.
    pub fn own_rise(&self) -> Option<&FunctionChange<'a>> {
        self.all_rises().into_iter().find(|it| it.is_own())
    }

    /// The falls that are large enough to explain much of a rise.
    pub fn large_falls(&self) -> Vec<&FunctionChange<'a>> {
        let changes = self.changed.iter().map(|it| &it.count.change);
        let least = changes
            .max()
            .map(|rise| rise / number::whole(4))
            .unwrap_or_default();
        let falls = self.changed.iter().filter(|it| -&it.count.change > least);
        falls.take(MOST_RISES).collect()
    }

    /// The part of the change that is in CPU-dependent functions, if any of them changed.
    pub fn cpu_dependent_change(&self) -> Option<Number> {
        let changes = (self.changed.iter())
            .filter(|it| it.is_cpu_dependent() && !it.count.change.is_zero())
            .map(|it| it.count.change.clone());
        changes.reduce(|sum, change| sum + change)
    }

    pub fn has_other_changes(&self) -> bool {
        (self.changed.iter()).any(|it| !it.is_cpu_dependent() && !it.count.change.is_zero())
    }

    /// Its calls and its inclusive count, if both files have them.
    pub fn call_totals(&self, function: &FunctionChange<'_>) -> Option<[Pair; 2]> {
        self.has_calls().then(|| {
            [Function::calls, Function::inclusive]
                .map(|figure| self.pair(function.sides.map(|it| it.and_then(figure).unwrap_or(0))))
        })
    }

    /// All of a function's source lines, largest change first. Files have their paths of the new run.
    pub fn lines(&self, function: &FunctionChange<'a>) -> Vec<(SourceLine<'a>, Pair)> {
        let [old, new] = function.sides.map(|side| {
            let lines = side.into_iter().flat_map(Function::lines);
            lines.filter_map(Line::file).collect()
        });
        let moved = moved_files(&old, &new);
        self.grouped(function, |line| {
            let mut place = SourceLine::of(line);
            place.file = place.file.map(|it| *moved.get(it).unwrap_or(&it));
            Some(place)
        })
    }

    /// The inlined function that holds over half of its change, then the one inside that, and so on.
    /// Unlike line numbers, these names survive an edit.
    pub fn inlined(&self, function: &FunctionChange<'a>) -> Vec<(&'a str, Pair)> {
        let whole = &function.count.change;
        let is_most = |part: &Pair| {
            !whole.is_zero() && &part.change * number::whole(2) / whole > number::whole(1)
        };
        let (mut found, mut outer): (_, &[String]) = (Vec::new(), &[]);
        for depth in 0..MOST_INLINED {
            let parts = self.grouped(function, |line| {
                line.inlined()
                    .get(..=depth)
                    .filter(|frames| frames.starts_with(outer))
            });
            let Some((frames, part)) = parts.into_iter().find(|(_, part)| is_most(part)) else {
                break;
            };
            found.push((frames[depth].as_str(), part));
            outer = frames;
        }
        found
    }

    fn grouped<K: Ord>(
        &self,
        function: &FunctionChange<'a>,
        key: impl Fn(&'a Line) -> Option<K>,
    ) -> Vec<(K, Pair)> {
        let mut counts = BTreeMap::<K, [u64; 2]>::new();
        for (side, line) in function.lines().into_iter().flatten() {
            if let Some(key) = key(line) {
                counts.entry(key).or_default()[side] += line.count();
            }
        }
        let mut groups = Vec::from_iter(counts.into_iter().map(|(key, it)| (key, self.pair(it))));
        groups.sort_by_cached_key(|(_, pair)| by_size(pair));
        groups
    }

    fn differ(&self, sides: Sides<'_>) -> bool {
        let differ_in = |figure: fn(&Function) -> Option<u64>| {
            let [old, new] = sides.map(|it| it.and_then(figure).unwrap_or(0));
            // Fractions are slow, and most files need none.
            match self.sides[0].operations == self.sides[1].operations {
                true => old != new,
                false => !self.pair([old, new]).change.is_zero(),
            }
        };
        differ_in(|it| Some(it.count()))
            || (self.has_calls() && (differ_in(Function::calls) || differ_in(Function::inclusive)))
    }

    pub fn pair(&self, [old, new]: [u64; 2]) -> Pair {
        let (old, new) = (
            self.sides[0].per_operation(old),
            self.sides[1].per_operation(new),
        );
        Pair {
            change: &new - &old,
            old,
            new,
        }
    }
}

/// Sorts the largest change first, and a rise before a fall of its size.
fn by_size(pair: &Pair) -> (Reverse<Number>, bool) {
    (Reverse(pair.change.abs()), pair.change.is_negative())
}
