//! Two inputs side by side, and what the gate makes of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use num_traits::{Signed, Zero};
use serde::Serialize;

use super::input::{Input, Key, Kind, Measure, Value};
use super::limit::Limit;
use super::number::{self, Number};
use super::scope;
use crate::shared::comparable::{EventKind, listed};

/// What the gate decides. The variants are ordered from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Undecided,
    Exceeded,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Both,
    New,
    Vanished,
}

pub struct Row {
    pub label: String,
    pub presence: Presence,
    pub old: Value,
    pub new: Value,
    pub old_calls: Option<u64>,
    pub new_calls: Option<u64>,
    /// `None` unless both values are exact and measure the same thing.
    pub change: Option<Number>,
    /// `None` if the row is not gated.
    pub outcome: Option<Outcome>,
}

impl Row {
    pub fn percent(&self) -> Option<Number> {
        let old = self.old.exact().filter(|old| !old.is_zero())?;
        Some(self.change.as_ref()? * number::whole(100) / old)
    }

    pub fn has_calls(&self) -> bool {
        self.old_calls.or(self.new_calls).is_some()
    }

    pub fn is_unchanged(&self) -> bool {
        self.presence == Presence::Both
            && self.old_calls == self.new_calls
            && self.change.as_ref().is_some_and(Zero::is_zero)
    }
}

/// One event's rows, largest change first.
pub struct Section {
    pub event: EventKind,
    pub is_gated: bool,
    /// Whether any row has calls or operations.
    pub has_calls: bool,
    pub rows: Vec<Row>,
    /// Whether there is too little to compare, whatever the rows say.
    is_unsound: bool,
}

impl Section {
    fn counted_nothing(&self) -> bool {
        let is_zero = |value: &Value| value.exact().is_some_and(Zero::is_zero);
        let mut gated = self.rows.iter().filter(|row| row.outcome.is_some());
        gated.all(|row| is_zero(&row.old) && is_zero(&row.new))
    }
}

/// Why a gate cannot see the work.
#[derive(Clone, Copy)]
pub enum Blindness {
    OnlyFaults,
    OnlyZeros,
}

pub struct Comparison<'a> {
    pub old: &'a Input,
    pub new: &'a Input,
    pub limit: Option<&'a Limit>,
    pub sections: Vec<Section>,
    /// Set if the gate passed on figures that say nothing of the work done.
    pub blindness: Option<Blindness>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub fn of(
        old: &'a Input,
        new: &'a Input,
        wanted: &[String],
        limit: Option<&'a Limit>,
    ) -> anyhow::Result<Self> {
        if old.kind != new.kind {
            let (profile, results) = if old.kind == Kind::Profile {
                (old, new)
            } else {
                (new, old)
            };
            bail!(
                "{} is a profile and {} holds saved results; compare two profiles, or two files \
                 of results",
                profile.origin.file,
                results.origin.file
            );
        }
        let events = old.origin.shared_events(&new.origin, wanted)?;
        if old.kind == Kind::Results {
            check_each_result(old, new, &events)?;
        }
        let warnings = old.origin.mismatches(&new.origin, &events);
        let mut comparison = Self {
            old,
            new,
            limit,
            sections: Vec::new(),
            blindness: None,
            notes: Vec::new(),
            warnings,
        };
        for input in [old, new] {
            let sourced = |text| format!("{}: {text}", input.origin.file);
            comparison.notes.extend(input.notes.iter().map(sourced));
            comparison
                .warnings
                .extend(input.warnings.iter().map(sourced));
        }
        let gated = match wanted {
            [] => scope::usually_gated(&events),
            _ => events.clone(),
        };
        for event in &events {
            let limit = limit.filter(|_| gated.contains(event));
            let section = comparison.section(event.clone(), limit);
            comparison.sections.push(section);
        }
        if let Some(limit) = limit {
            comparison.warn_of_ungated_results(&events, &gated, !wanted.is_empty());
            comparison.note_doubtful_limit(limit);
        }
        if comparison.outcome() == Some(Outcome::Passed) {
            comparison.warn_of_blind_pass(!wanted.is_empty());
        }
        let mut seen = BTreeSet::new();
        comparison
            .warnings
            .retain(|warning| seen.insert(warning.clone()));
        Ok(comparison)
    }

    /// `None` without a limit.
    pub fn outcome(&self) -> Option<Outcome> {
        let gated = || self.sections.iter().filter(|section| section.is_gated);
        let of_rows = gated()
            .flat_map(|section| &section.rows)
            .filter_map(|row| row.outcome);
        let doubt = gated()
            .any(|section| section.is_unsound)
            .then_some(Outcome::Undecided);
        self.limit
            .map(|_| of_rows.chain(doubt).max().unwrap_or(Outcome::Undecided))
    }

    /// Warns of each result that the gate checks only in part, or not at all. Results in one file can
    /// have different events.
    fn warn_of_ungated_results(
        &mut self,
        events: &[EventKind],
        gated: &[EventKind],
        by_name: bool,
    ) {
        if gated.is_empty() && !events.is_empty() {
            let warning = "no event is gated; those that the scheduler decides need --event";
            return self.warnings.push(warning.to_owned());
        }
        let is_file_blind = scope::blindness(events).is_some();
        for name in self.old.names.union(&self.new.names) {
            let (had, lacked): (Vec<_>, Vec<_>) = (gated.iter().cloned())
                .partition(|event| self.old.has(name, event) || self.new.has(name, event));
            if had.is_empty() {
                self.warnings
                    .push(format!("`{name}` has no gated event, so it is not checked"));
            } else if by_name && !lacked.is_empty() {
                self.warnings.push(format!(
                    "`{name}` lacks {}, so that is not checked",
                    listed(&lacked)
                ));
            } else if !by_name && !is_file_blind {
                let blindness = scope::blindness(&had);
                self.warnings
                    .extend(blindness.map(|it| format!("`{name}`: {it}")));
            }
        }
    }

    /// Warns if the gate passed without seeing the work. An event that is 0 everywhere may not be
    /// counting at all, so it proves nothing.
    fn warn_of_blind_pass(&mut self, by_name: bool) {
        let (silent, live): (Vec<&Section>, Vec<_>) =
            (self.sections.iter()).partition(|it| it.is_gated && it.counted_nothing());
        if !live.iter().any(|section| section.is_gated) {
            self.blindness = Some(Blindness::OnlyZeros);
            self.warnings.push(format!(
                "{} counted nothing in either file; gate an event that rises with the work done",
                listed(silent.iter().map(|section| &section.event))
            ));
        } else if !by_name {
            let live = Vec::from_iter(live.iter().map(|section| section.event.clone()));
            let warning = scope::blindness(&live);
            self.blindness = warning.is_some().then_some(Blindness::OnlyFaults);
            self.warnings.extend(warning);
        }
    }

    fn note_doubtful_limit(&mut self, limit: &Limit) {
        let rows = self.sections.iter().flat_map(|section| &section.rows);
        let passed = rows.filter(|row| row.outcome == Some(Outcome::Passed));
        self.notes
            .extend(limit.doubt(passed.filter_map(Row::percent).max()));
    }

    fn section(&mut self, event: EventKind, limit: Option<&Limit>) -> Section {
        let none = BTreeMap::new();
        let [old, new] =
            [self.old, self.new].map(|input| input.measures.get(&event.name).unwrap_or(&none));
        let keys: BTreeSet<&Key> = old.keys().chain(new.keys()).collect();
        let mut rows: Vec<Row> = keys
            .into_iter()
            .map(|key| self.row(&event, key, [old.get(key), new.get(key)], limit))
            .collect();
        rows.sort_by_cached_key(|row| Reverse((size_of_change(row), !row.is_unchanged())));
        let is_disjoint = rows.iter().all(|row| row.presence != Presence::Both);
        if is_disjoint {
            self.warnings.push(format!(
                "{} and {} have nothing in common for `{}`",
                self.old.origin.file, self.new.origin.file, event.name
            ));
        }
        let is_unsound = is_disjoint
            || [self.old, self.new]
                .iter()
                .any(|input| input.is_cut_short || input.has_failed);
        Section {
            event,
            is_gated: limit.is_some(),
            has_calls: rows.iter().any(Row::has_calls),
            rows,
            is_unsound,
        }
    }

    fn row(
        &mut self,
        event: &EventKind,
        (name, copy): &Key,
        measures: [Option<&Measure>; 2],
        limit: Option<&Limit>,
    ) -> Row {
        let label = if *copy == 1 {
            name.clone()
        } else {
            format!("{name} ({copy})")
        };
        if *copy > 1 {
            self.warnings.push(format!(
                "several results are named `{name}`, so they are paired in order; give each its \
                 own name"
            ));
        }
        let [(old, old_calls), (new, new_calls)] =
            [(self.old, measures[0]), (self.new, measures[1])].map(|(input, measure)| {
                let Some(measure) = measure else {
                    return (
                        input.absent_value(),
                        (input.kind == Kind::Profile).then_some(0),
                    );
                };
                if let Some(shortfall) = &measure.shortfall {
                    self.warnings.push(format!(
                        "{}: `{}` of `{label}`: {shortfall}",
                        input.origin.file, event.name
                    ));
                }
                (measure.value.clone(), measure.calls)
            });
        let presence = match measures {
            [None, _] => Presence::New,
            [_, None] => Presence::Vanished,
            _ => Presence::Both,
        };
        let is_unpaired = self.old.kind == Kind::Results && presence != Presence::Both;
        let is_like_for_like = old_calls.is_some() == new_calls.is_some();
        if is_unpaired {
            let holder = if presence == Presence::New {
                self.new
            } else {
                self.old
            };
            self.warnings.push(format!(
                "`{label}` is only in {}, so it is not compared",
                holder.origin.file
            ));
        } else if !is_like_for_like {
            self.warnings.push(format!(
                "`{label}` gives its operations per run in only one file, so it is not compared"
            ));
        }
        let baseline = old.exact().filter(|_| is_like_for_like);
        let change = baseline.zip(new.exact()).map(|(old, new)| new - old);
        // A result that is in only one file is normally not gated, because adding or removing a
        // benchmark is no regression. There are two exceptions. If several results share its name,
        // the others may be wrongly paired. If it is new and has no value, it may be an old one whose
        // name criterion shortened.
        let is_new_and_missing = presence == Presence::New && new.exact().is_none();
        let is_gated = !is_unpaired || *copy > 1 || is_new_and_missing;
        let [old_failed, new_failed] = measures.map(|it| it.is_some_and(|it| it.has_failed));
        let outcome =
            limit
                .filter(|_| is_gated)
                .map(|limit| match baseline.zip(new.lower_bound()) {
                    _ if old_failed => Outcome::Undecided,
                    Some((old, new)) if limit.is_exceeded(old, new) => Outcome::Exceeded,
                    _ if change.is_some() && !new_failed => Outcome::Passed,
                    _ => Outcome::Undecided,
                });
        Row {
            label,
            presence,
            old,
            new,
            old_calls,
            new_calls,
            change,
            outcome,
        }
    }
}

/// The size of the change or, if that is not known, a lower bound on it.
fn size_of_change(row: &Row) -> Option<Number> {
    let least_rise = || Some(row.new.lower_bound()? - row.old.exact()?).filter(Signed::is_positive);
    row.change.as_ref().map(Signed::abs).or_else(least_rise)
}

/// A file can have every event while one of its results lacks some.
fn check_each_result(old: &Input, new: &Input, events: &[EventKind]) -> anyhow::Result<()> {
    let [olds, news] = [old, new].map(|input| {
        let names = input.names.iter().map(|name| (name.as_str(), Vec::new()));
        let mut by_name: BTreeMap<&str, Vec<&EventKind>> = names.collect();
        for event in &input.origin.events {
            let keys = input
                .measures
                .get(&event.name)
                .into_iter()
                .flat_map(BTreeMap::keys);
            for (name, _) in keys.filter(|(_, copy)| *copy == 1) {
                by_name.entry(name).or_default().push(event);
            }
        }
        by_name
    });
    for (name, ours) in olds {
        if let Some(theirs) = news.get(name)
            && events
                .iter()
                .any(|event| ours.contains(&event) != theirs.contains(&event))
        {
            bail!(
                "the events of `{name}` differ: {} has {}, and {} has {}; measure both with the \
                 same events",
                old.origin.file,
                listed(ours),
                new.origin.file,
                listed(theirs.iter().copied())
            );
        }
    }
    Ok(())
}
