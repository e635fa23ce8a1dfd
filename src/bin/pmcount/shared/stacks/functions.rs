//! The stacks of saved results: their call paths, or else their functions, with what was inlined into each.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;

use anyhow::Context;
use num_traits::ToPrimitive;
use pmcount::__program::as_compiled;
use pmcount::functions::{Function, Functions};

use super::{StackCounts, Stacks};
use crate::shared::attribution::Attributed;
use crate::shared::number::{self, Number};

/// A call path is not divided among inlined functions if it has less than one part in so many of the
/// total. That bounds the work for a tree of a million paths.
const FINEST_PATH: u64 = 100_000;

pub struct FunctionStacks<'a> {
    pub stacks: Stacks,
    labels: HashMap<&'a str, usize>,
}

/// The count of each chain of inlined functions.
type Chains<'a> = BTreeMap<&'a [String], u64>;

fn chains_of(function: &Function) -> Chains<'_> {
    let mut chains = Chains::new();
    for line in function.lines() {
        *chains.entry(line.inlined()).or_default() += line.count();
    }
    chains
}

impl<'a> FunctionStacks<'a> {
    pub fn new(max_depth: NonZeroUsize, has_baseline: bool) -> Self {
        Self {
            stacks: Stacks::new(max_depth, has_baseline),
            labels: HashMap::new(),
        }
    }

    pub fn enter(&mut self, parent: usize, name: &'a str) -> usize {
        let next = self.labels.len();
        let label = *self.labels.entry(name).or_insert(next);
        self.stacks.enter(parent, label, name, 1)
    }

    /// Adds the means of an iteration under `top`. The baseline is scaled to as much work.
    pub fn add(
        &mut self,
        top: usize,
        old: Option<&Attributed<'a>>,
        new: &Attributed<'a>,
    ) -> anyhow::Result<()> {
        // Frames that only one side has would show every count as having moved.
        let both = || old.into_iter().chain([new]);
        let by_path = both().all(|it| as_compiled(it.functions).call_paths().is_some());
        let has_inlined = both().all(Attributed::has_lines);
        let each = &new.operations / number::whole(new.functions.iterations());
        for (side, is_baseline) in [(Some(new), false), (old, true)] {
            let Some(side) = side else { continue };
            let (functions, scale) = (as_compiled(side.functions), &each / &side.operations);
            let chains = Vec::from_iter(functions.all().iter().map(chains_of));
            let least = functions.total() / FINEST_PATH;
            for (node, function, count) in self.place(top, functions, by_path) {
                let mean = scaled(count, &scale)?;
                let parts = match has_inlined && (count >= least || !by_path) {
                    true => self.divide(node, mean, &chains[function]),
                    false => vec![(node, mean)],
                };
                for (node, mean) in parts {
                    let (count, baseline) = if is_baseline { (0, mean) } else { (mean, 0) };
                    self.stacks.add(node, StackCounts { count, baseline })?;
                }
            }
        }
        Ok(())
    }

    /// The node, the function's position and the count of each path, or of each function.
    fn place(
        &mut self,
        top: usize,
        functions: &'a Functions,
        by_path: bool,
    ) -> Vec<(usize, usize, u64)> {
        let all = functions.all();
        let Some(paths) = functions.call_paths().filter(|_| by_path) else {
            let place = |(at, it): (_, &'a Function)| (self.enter(top, it.name()), at, it.count());
            return all.iter().enumerate().map(place).collect();
        };
        let mut placed: Vec<(usize, usize, u64)> = Vec::with_capacity(paths.len());
        for path in paths {
            let parent = path.caller().map_or(top, |it| placed[it].0);
            let node = self.enter(parent, all[path.function()].name());
            placed.push((node, path.function(), path.count()));
        }
        placed
    }

    /// Lines are counted over all of a function's paths, so each path gets them in proportion.
    fn divide(&mut self, node: usize, count: u64, chains: &Chains<'a>) -> Vec<(usize, u64)> {
        let whole = u128::from(chains.values().sum::<u64>());
        if whole == 0 {
            return vec![(node, count)];
        }
        let (mut parts, mut so_far, mut given) = (Vec::new(), 0, 0);
        for (chain, part) in chains {
            so_far += u128::from(*part);
            let due = ((so_far * u128::from(count) + whole / 2) / whole) as u64;
            if due > given {
                let inner = chain.iter().fold(node, |node, name| self.enter(node, name));
                parts.push((inner, due - std::mem::replace(&mut given, due)));
            }
        }
        parts
    }
}

fn scaled(count: u64, scale: &Number) -> anyhow::Result<u64> {
    let scaled = (number::whole(count) * scale).round().to_u64();
    scaled.context("a count of the baseline is past 2^64 for as much work")
}
