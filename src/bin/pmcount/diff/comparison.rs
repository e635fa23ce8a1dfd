//! Two inputs side by side, and what the gate makes of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use num_traits::Zero;
use pmcount::__program::mean_of;

use super::breakdown::Breakdown;
use super::gate::Gate;
use super::input::{Input, InputKind, Key, Measurement};
use super::limit::Limit;
use super::machines::Machines;
use super::row::{Decision, Presence, Row, Section};
use super::rules::Rules;
use super::scope;
use crate::shared::attribution::some_of;
use crate::shared::comparable::{EventKind, listed};
use crate::shared::number::{self, Number};
use crate::shared::statistic::Statistic;

/// Why a gate cannot see the work.
#[derive(Clone, Copy)]
pub enum Blindness {
    OnlyFaults,
    OnlyZeros,
}

pub struct Comparison<'a> {
    pub old: &'a Input,
    pub new: &'a Input,
    pub gate: &'a Gate,
    pub machines: Machines<'a>,
    pub sections: Vec<Section<'a>>,
    /// Set if the gate passed on figures that say nothing of the work done.
    pub blindness: Option<Blindness>,
    /// Whether only the default choice of events kept the gate from seeing the work.
    pub overlooks_work: bool,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub fn of(old: &'a Input, new: &'a Input, gate: &'a Gate) -> anyhow::Result<Self> {
        if old.kind != new.kind {
            let (profile, results) = if old.kind == InputKind::Profile {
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
        let events = old.origin.shared_events(&new.origin, &gate.events)?;
        if old.kind == InputKind::Results {
            check_each_result(old, new, &events)?;
        }
        let machines = Machines::of(old, new);
        let mut warnings = old.origin.mismatches(&new.origin, &events);
        warnings.extend(
            machines
                .warning()
                .filter(|_| old.kind == InputKind::Results),
        );
        warnings.extend(machines.variables.map(|[before, after]| {
            format!(
                "the command had {before} environment variables, then {after}; the dynamic loader \
                 runs some hundreds of instructions for each"
            )
        }));
        warnings.extend(machines.compilers.map(|[before, after]| {
            format!("the compilers differ, which can change counts: {before}, then {after}")
        }));
        for file in machines.unrecorded.iter().filter(|_| gate.is_strict) {
            warnings.push(format!(
                "{file} does not record its machine, so that is not checked"
            ));
        }
        let mut comparison = Self {
            old,
            new,
            gate,
            machines,
            sections: Vec::new(),
            blindness: None,
            overlooks_work: false,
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
        let has_named_events = !gate.events.is_empty();
        let usually_gated = match has_named_events {
            true => events.clone(),
            false => scope::usually_gated(&events),
        };
        let rules = Rules::new(&gate.limits, [old, new], &events, usually_gated)?;
        for event in &events {
            let section = comparison.section(event.clone(), &rules);
            comparison.sections.push(section);
        }
        if gate.has_limits() {
            comparison.warn_of_ungated_results(&events, &rules);
            comparison.note_doubtful_limits();
        }
        if comparison.outcome_of_limits() == Some(Decision::Passed) {
            let by_name = has_named_events || rules.names_an_event();
            comparison.warn_of_blind_pass(by_name);
            comparison.overlooks_work = comparison.blindness.is_some()
                && !by_name
                && scope::has_time(&events, |event| !rules.gates(event));
        }
        let mut seen = BTreeSet::new();
        comparison
            .warnings
            .retain(|warning| seen.insert(warning.clone()));
        Ok(comparison)
    }

    pub fn rows(&self) -> impl Iterator<Item = (&Section<'a>, &Row<'a>)> {
        (self.sections.iter())
            .flat_map(|section| section.rows.iter().map(move |row| (section, row)))
    }

    /// The row's limit, unless that is the only one that was given.
    pub fn unusual_limit(&self, row: &Row<'a>) -> Option<&'a Limit> {
        let only = self.gate.only_limit();
        (row.limit).filter(|limit| !only.is_some_and(|it| std::ptr::eq(it, *limit)))
    }

    /// The figures that are over their limits. Modelled cycles are left out where they only repeat
    /// what the benchmark's instructions show.
    pub fn failures(&self) -> impl Iterator<Item = (&Section<'a>, &Row<'a>)> {
        let exceeded = || (self.rows()).filter(|(_, row)| row.outcome == Some(Decision::Exceeded));
        let first = exceeded().filter(|it| !it.0.is_secondary);
        let labels = BTreeSet::from_iter(first.map(|it| &it.1.label));
        exceeded().filter(move |(section, row)| {
            let cost = || row.breakdown.as_ref()?.risen_cost();
            !section.is_secondary || !labels.contains(&row.label) || cost().is_some()
        })
    }

    /// The labels or results that only the old file has.
    pub fn vanished(&self) -> impl Iterator<Item = &str> {
        let rows = self
            .rows()
            .filter(|(_, row)| row.presence == Presence::Vanished);
        let labels = rows.map(|(_, row)| &row.label);
        // A result with none of the compared events has no row.
        let names = self.old.names.difference(&self.new.names);
        BTreeSet::from_iter(labels.chain(names).map(String::as_str)).into_iter()
    }

    /// `None` if there is no gate.
    pub fn outcome(&self) -> Option<Decision> {
        let strictly = self.gate.is_strict.then(|| {
            let is_whole = self.sections.iter().all(|section| !section.is_unsound);
            let is_alike = self.vanished().next().is_none() && self.machines.differences.is_empty();
            match is_whole && is_alike {
                true => Decision::Passed,
                false => Decision::Undecided,
            }
        });
        self.outcome_of_limits().max(strictly)
    }

    /// `None` without a limit.
    pub fn outcome_of_limits(&self) -> Option<Decision> {
        let of_rows = self.rows().filter_map(|(_, row)| row.outcome);
        let is_unsound = self.sections.iter().any(|it| it.is_gated && it.is_unsound);
        let doubt = (is_unsound || self.overlooks_work).then_some(Decision::Undecided);
        (self.gate.has_limits()).then(|| of_rows.chain(doubt).max().unwrap_or(Decision::Undecided))
    }

    /// Warns of each result that the gate checks only in part, or not at all. Results in one file can
    /// have different events.
    fn warn_of_ungated_results(&mut self, events: &[EventKind], rules: &Rules<'_>) {
        let gated = Vec::from_iter(events.iter().filter(|event| rules.gates(event)));
        let by_name = !self.gate.events.is_empty();
        if gated.is_empty() && !events.is_empty() {
            let warning = "no event is gated; those that the scheduler decides need --event";
            return self.warnings.push(warning.to_owned());
        }
        let is_file_blind = scope::blindness(events).is_some();
        let mut unlimited = Vec::new();
        for name in self.old.names.union(&self.new.names) {
            let (had, lacked): (Vec<_>, Vec<_>) = (gated.iter().copied().cloned())
                .partition(|event| self.old.has(name, event) || self.new.has(name, event));
            if had.is_empty() {
                self.warnings
                    .push(format!("`{name}` has no gated event, so it is not checked"));
            } else if had.iter().all(|event| rules.limit(name, event).is_none()) {
                unlimited.push(name.as_str());
            } else if by_name && !lacked.is_empty() {
                self.warnings.push(format!(
                    "`{name}` lacks {}, so that is not checked",
                    listed(&lacked)
                ));
            } else if !by_name && !rules.names_an_event() && !is_file_blind {
                let blindness = scope::blindness(&had);
                let has = |event: &EventKind| self.new.has(name, event);
                self.overlooks_work |= blindness.is_some() && scope::has_time(events, has);
                self.warnings
                    .extend(blindness.map(|it| format!("`{name}`: {it}")));
            }
        }
        if !unlimited.is_empty() {
            let names = some_of(&unlimited);
            (self.warnings).push(format!(
                "no limit applies to {names}, so that is not checked"
            ));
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

    fn note_doubtful_limits(&mut self) {
        for limit in &self.gate.limits {
            let passed = self.rows().map(|(_, row)| row).filter(|row| {
                row.outcome == Some(Decision::Passed)
                    && row.limit.is_some_and(|it| std::ptr::eq(it, limit))
            });
            let largest_rise = passed.filter_map(Row::percent).max();
            self.notes.extend(limit.doubt(largest_rise));
        }
    }

    fn section(&mut self, event: EventKind, rules: &Rules<'a>) -> Section<'a> {
        let none = BTreeMap::new();
        let [old, new] =
            [self.old, self.new].map(|input| input.measures.get(&event.name).unwrap_or(&none));
        let keys: BTreeSet<&Key> = old.keys().chain(new.keys()).collect();
        let mut rows: Vec<Row> = keys
            .into_iter()
            .map(|key| {
                self.row(
                    &event,
                    key,
                    [old.get(key), new.get(key)],
                    rules.limit(&key.0, &event),
                )
            })
            .collect();
        rows.sort_by_cached_key(|row| Reverse((row.size_of_change(), !row.is_unchanged())));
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
            is_gated: rules.gates(&event),
            is_secondary: self.gate.events.is_empty() && rules.leader_of(&event).is_some(),
            event,
            has_calls: rows.iter().any(Row::has_calls),
            rows,
            is_unsound,
        }
    }

    /// The least runs of both results, if only one of them has a mean.
    fn least_runs(&mut self, measures: [Option<&Measurement>; 2]) -> Option<[Measurement; 2]> {
        let (old, new) = (measures[0]?, measures[1]?);
        if old.statistic == new.statistic || old.value.exact().and(new.value.exact()).is_none() {
            return None;
        }
        let mut least = [self.old.least_run(old)?, self.new.least_run(new)?];
        let lacking = usize::from(old.statistic == Some(Statistic::Mean));
        let inputs = [self.old, self.new];
        self.warnings.push(format!(
            "{} has no means, so the least runs are compared, which miss a cost that comes once in \
             many iterations; measure it again with this pmcount",
            inputs[lacking].origin.file
        ));
        // The least of averages can lie anywhere between the least and the greatest iteration.
        let (result, event) = inputs[1 - lacking].source_of(&least[1 - lacking])?;
        if mean_of(event)?.iterations.get() > result.runs() {
            let (result, event) = inputs[lacking].source_of(&least[lacking])?;
            let range = number::of(event.max()?) - number::of(event.min()?);
            least[lacking].noise = range / number::whole(result.operations().unwrap_or(1));
            least[1 - lacking].noise = Number::zero();
        }
        Some(least)
    }

    fn row(
        &mut self,
        event: &EventKind,
        (name, copy): &Key,
        measures: [Option<&Measurement>; 2],
        limit: Option<&'a Limit>,
    ) -> Row<'a> {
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
        let least_runs = self.least_runs(measures);
        let measures = (least_runs.as_ref()).map_or(measures, |both| both.each_ref().map(Some));
        let [(old, old_calls), (new, new_calls)] =
            [(self.old, measures[0]), (self.new, measures[1])].map(|(input, measure)| {
                let Some(measure) = measure else {
                    return (
                        input.absent_value(),
                        (input.kind == InputKind::Profile).then_some(0),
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
        let is_unpaired = self.old.kind == InputKind::Results && presence != Presence::Both;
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
        // they may be wrongly paired. If it is new and has no value, it may be an old one whose
        // name criterion shortened.
        let is_new_and_missing = presence == Presence::New && new.exact().is_none();
        let is_ambiguous = [self.old, self.new]
            .iter()
            .any(|it| it.ambiguous.contains(name));
        if is_ambiguous {
            self.warnings.push(format!(
                "several packages or targets have a `{name}`, and one result does not say which it \
                 is; measure both files with this pmcount, through Cargo"
            ));
        }
        let is_gated = !is_unpaired || *copy > 1 || is_ambiguous || is_new_and_missing;
        let noise = (measures[0].zip(measures[1]))
            .map_or_else(Number::zero, |(old, new)| noise_between(old, new));
        let [old_failed, new_failed] = measures.map(|it| it.is_some_and(|it| it.has_failed));
        let outcome =
            limit
                .filter(|_| is_gated)
                .map(|limit| match baseline.zip(new.lower_bound()) {
                    _ if old_failed => Decision::Undecided,
                    Some((old, new)) if limit.is_exceeded(old, &(new - &noise)) => {
                        Decision::Exceeded
                    }
                    _ if change.is_some() && !new_failed => Decision::Passed,
                    _ => Decision::Undecided,
                });
        let attributions =
            [(self.old, measures[0]), (self.new, measures[1])].map(|(input, measure)| {
                let attribution = input.attribution(measure.filter(|_| change.is_some())?)?;
                Some(attribution.map_err(|absence| (input.origin.file.as_str(), absence)))
            });
        let (breakdown, unattributed) = match attributions {
            [Some(Ok(old)), Some(Ok(new))] => (Some(Breakdown::of(old, new)), None),
            [Some(Err(cause)), _] | [_, Some(Err(cause))] => (None, Some(cause)),
            _ => (None, None),
        };
        let alone = measures[1].filter(|_| breakdown.is_none());
        Row {
            only_new: alone.and_then(|it| self.new.attribution(it)?.ok()),
            label,
            presence,
            old,
            new,
            old_calls,
            new_calls,
            change,
            noise,
            statistic: measures.into_iter().flatten().find_map(|it| it.statistic),
            outcome,
            limit,
            breakdown,
            unattributed,
            is_from_two_machines: self.machines.moved.contains(name.as_str()),
        }
    }
}

/// The larger noise of the two. That of a risen figure is scaled back to the old one, so that a rise
/// cannot excuse itself.
fn noise_between(old: &Measurement, new: &Measurement) -> Number {
    let of_new = match old.value.exact().zip(new.value.exact()) {
        Some((before, after)) if after > before => &new.noise * before / after,
        Some(_) => new.noise.clone(),
        None => return Number::zero(),
    };
    of_new.max(old.noise.clone())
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
                .filter(|event| !event.is_modelled())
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
