//! Which parts of saved results a report shows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use pmcount::bench::{EventSummary, Summary};
use pmcount::functions::{Function, Line};

use crate::shared::attribution::{Attributed, NO_LINES, some_of};

pub struct ResultsView {
    pub by_function: bool,
    pub has_lines: bool,
    /// The most functions in a table, and the most lines of a function.
    pub top: usize,
}

/// The largest items of a list, and what the others come to.
pub struct Largest<'a, T> {
    pub listed: Vec<&'a T>,
    pub others: usize,
    pub count_of_others: u64,
}

impl<'a, T> Largest<'a, T> {
    fn of(items: &'a [T], count: fn(&T) -> u64, top: usize) -> Self {
        let mut listed = Vec::from_iter(items);
        listed.sort_by_key(|item| Reverse(count(item)));
        let others = listed.split_off(top.min(items.len()));
        Self {
            listed,
            others: others.len(),
            count_of_others: others.into_iter().map(count).sum(),
        }
    }
}

impl ResultsView {
    pub fn attribution<'a>(
        &self,
        result: &Summary,
        event: &'a EventSummary,
    ) -> Option<Attributed<'a>> {
        Attributed::of(result, event)
            .ok()
            .filter(|_| self.by_function)
    }

    pub fn functions<'a>(&self, attribution: &Attributed<'a>) -> Largest<'a, Function> {
        Largest::of(attribution.functions.all(), Function::count, self.top)
    }

    pub fn lines<'a>(&self, function: &'a Function) -> Largest<'a, Line> {
        let lines = if self.has_lines {
            function.lines()
        } else {
            &[]
        };
        Largest::of(lines, Line::count, self.top)
    }

    /// Why some of what was asked for is not there. It is an error if no function is.
    pub fn warnings(&self, results: &[Summary]) -> anyhow::Result<Vec<String>> {
        ensure!(
            !results.is_empty(),
            "it holds no results; did the run that wrote it fail?"
        );
        if !self.by_function {
            return Ok(Vec::new());
        }
        let (mut found, mut lacking) = (Vec::new(), BTreeMap::<_, Vec<&str>>::new());
        for result in results {
            for event in result.events() {
                match Attributed::of(result, event) {
                    Ok(attribution) => found.push(attribution),
                    Err(absence) => {
                        (lacking.entry((absence, event.name())).or_default()).push(result.name())
                    }
                }
            }
        }
        let sentences = lacking.iter().map(|((absence, event), names)| {
            format!(
                "`{event}` of {} has no functions: {absence}",
                some_of(names)
            )
        });
        let mut sentences = Vec::from_iter(sentences);
        if found.is_empty() {
            bail!(
                sentences
                    .pop()
                    .unwrap_or_else(|| "its results have no events".to_owned())
            );
        }
        if self.has_lines && !found.iter().any(Attributed::has_lines) {
            sentences.push(NO_LINES.to_owned());
        }
        Ok(sentences)
    }
}
