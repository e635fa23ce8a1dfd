//! Counts by address, gathered under the names of their functions.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::names::Name;
use super::object_file::{CodeReader, NamedRange};
use super::program::Program;
use crate::event::Quantity;
use crate::functions::function::{ChosenBy, Function, Line, merge_lines};
use crate::sys::translate::Executions;
use crate::translate::weights::{Cost, Work};

/// Symbols that have the same name are one function, as the instances of a generic one can be.
#[derive(Default)]
pub(super) struct SelfCounts {
    by_name: BTreeMap<Name, Sites>,
    pub costs: BTreeMap<Cost, u64>,
}

#[derive(Default)]
struct Sites {
    /// Addresses with their counts. Code that has no source lines is all counted at its first address.
    counts: Vec<(u64, u64)>,
    chosen_by: Option<ChosenBy>,
}

impl SelfCounts {
    pub fn of(executions: &Executions, quantity: Quantity, program: &Program) -> Self {
        let mut sites = Vec::from_iter(executions.by_address());
        sites.sort_unstable_by_key(|site| site.0);
        Self::of_sites(sites.into_iter(), quantity, program)
    }

    /// Takes addresses with their work, and how often that was done. It is quickest if they rise.
    pub fn of_sites(
        sites: impl Iterator<Item = (u64, Work, u64)>,
        quantity: Quantity,
        program: &Program,
    ) -> Self {
        let mut functions = Self::default();
        let mut reader = CodeReader::default();
        let (mut range, mut extent, mut within) = (None, 0..0, Vec::new());
        // A `for` loop would be much slower over nested iterators.
        sites.for_each(|(address, work, runs)| {
            let count = quantity.weight(work).saturating_mul(runs);
            if let (Quantity::Cycles, Some(cost)) = (quantity, work.cost()) {
                let sum = functions.costs.entry(cost).or_default();
                *sum = sum.saturating_add(count);
            }
            if !extent.contains(&address) {
                let next = program.range_at(address);
                extent = address..next.end;
                if let Some(last) = range.replace(next) {
                    functions.add(last, &within, program, &mut reader);
                }
                within.clear();
            }
            within.push((address, count));
        });
        if let Some(last) = range {
            functions.add(last, &within, program, &mut reader);
        }
        functions
    }

    /// Adds the sites of one range. None of them lies before the first.
    fn add(
        &mut self,
        range: NamedRange,
        sites: &[(u64, u64)],
        program: &Program,
        reader: &mut CodeReader,
    ) {
        let [(first, _), ..] = *sites else { return };
        let function = self.by_name.entry(range.name).or_default();
        let chosen_by = match range.is_version {
            true => Some(ChosenBy::Loader),
            false => program.chosen_by(reader, sites),
        };
        function.chosen_by = function.chosen_by.max(chosen_by);
        let total = sites.iter().map(|site| site.1).sum();
        if total > 0 && program.has_lines_in(first..range.end) {
            function.counts.extend(sites);
        } else {
            function.counts.push((first, total));
        }
    }

    /// Takes each function's overhead off the function of that name.
    ///
    /// The empty region had a holder of its own, and in an unoptimized build a closure too. What ran
    /// in those is taken off this region's holder, and then off its closure.
    pub fn take_off(&mut self, overhead: &Self, times: u64, holder: &Name) {
        let mut left = 0;
        for (name, sites) in &overhead.by_name {
            let amount = sites.total() * times;
            left += self
                .by_name
                .get_mut(name)
                .map_or(amount, |it| it.take(amount));
        }
        let mut payers = Vec::from_iter(&mut self.by_name);
        payers.sort_by_cached_key(|(name, it)| (*name != holder, !name.is_closure(), it.total()));
        for (_, sites) in payers {
            left = sites.take(left);
        }
    }

    /// Lists the functions that counted anything, largest first.
    pub fn into_functions(self, program: &Program) -> Vec<Function> {
        let describe = |(name, sites): (Name, Sites)| Function {
            name: name.into(),
            count: sites.total(),
            chosen_by: sites.chosen_by,
            is_own: false,
            lines: sites.lines(program),
            call_totals: None,
        };
        let counted = self
            .by_name
            .into_iter()
            .filter(|(_, sites)| sites.total() > 0);
        let mut functions = Vec::from_iter(counted.map(describe));
        functions.sort_by_key(|function| Reverse(function.count));
        functions
    }
}

impl Sites {
    fn total(&self) -> u64 {
        self.counts.iter().map(|site| site.1).sum()
    }

    /// Takes from the first addresses, and returns what there was not enough for.
    fn take(&mut self, mut amount: u64) -> u64 {
        for (_, count) in &mut self.counts {
            let taken = amount.min(*count);
            (amount, *count) = (amount - taken, *count - taken);
        }
        amount
    }

    fn lines(&self, program: &Program) -> Vec<Line> {
        let line = |&(address, count): &(u64, u64)| Line {
            place: program.place_of(address),
            count,
        };
        let mut lines = Vec::from_iter(self.counts.iter().filter(|site| site.1 > 0).map(line));
        merge_lines(&mut lines);
        lines.shrink_to_fit();
        lines
    }
}
