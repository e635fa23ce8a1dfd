//! Following each benchmark through a history, and putting each step through the gate.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use num_traits::Zero;
use pmcount::bench::Summary;

use crate::diff::comparison::Comparison;
use crate::diff::gate::Gate;
use crate::diff::input::Input;
use crate::diff::row::Decision;
use crate::shared::attribution::some_of;
use crate::shared::comparable::EventKind;
use crate::shared::failure;
use crate::shared::history::Point;
use crate::shared::number::{self, Number};
use crate::shared::result_names::SharedNames;
use crate::shared::statistic::Statistic;

/// With no limit, rises of more than this are still pointed out.
const NOTABLE_RISE: &str = "1%+20";

pub struct Survey<'a> {
    pub points: &'a [Point],
    pub benchmarks: Vec<Series<'a>>,
    /// Each event, and whether it is the modelled cycles that come with instructions unasked.
    pub events: Vec<(EventKind, bool)>,
    pub rises: Vec<Rise>,
    pub gate: Gate,
    has_limits: bool,
    is_undecided: bool,
    pub warnings: Vec<String>,
}

/// One benchmark's result at each point.
pub struct Series<'a> {
    /// As a comparison's row has it.
    pub name: String,
    pub results: Vec<Option<&'a Summary>>,
    allows_errors: bool,
}

/// A figure that is over its limit. All but the event are positions.
pub struct Rise {
    pub benchmark: usize,
    pub event: String,
    pub from: usize,
    pub to: usize,
    /// Whether it took several steps that were each within the limit.
    pub has_crept: bool,
}

/// A figure that is the first of a benchmark's, or differs from the one before it.
pub struct Step {
    pub point: usize,
    /// `None` if there is a result, but no figure.
    pub figure: Option<Number>,
    pub earlier: Option<Number>,
}

impl Step {
    pub fn change(&self) -> Option<Number> {
        Some(self.figure.as_ref()? - self.earlier.as_ref()?)
    }

    pub fn percent(&self) -> Option<Number> {
        let earlier = self.earlier.as_ref().filter(|it| !it.is_zero())?;
        Some(self.change()? * number::whole(100) / earlier)
    }
}

impl<'a> Series<'a> {
    /// The result, if its figures are those of the whole work.
    fn sound(&self, point: usize) -> Option<&'a Summary> {
        self.results[point].filter(|it| {
            let has_value = it.events().iter().any(|it| it.min().is_some());
            has_value && failure::of(it, self.allows_errors).is_none() && it.uncounted().is_none()
        })
    }

    /// The latest point up to this one that has a sound result, or else the first that has.
    pub fn standing(&self, point: usize) -> Option<usize> {
        let mut points = (0..=point).rev().chain(point..self.results.len());
        points.find(|it| self.sound(*it).is_some())
    }

    /// An estimate is no figure.
    pub fn figure(&self, point: usize, event: &str) -> Option<Number> {
        let result = self.sound(point)?;
        let mut events = result.events().iter();
        let event = events.find(|it| it.name() == event && it.estimated_runs() == 0)?;
        Some(Statistic::of(event).measured(result, event)?.value)
    }

    pub fn steps(&self, event: &str) -> Vec<Step> {
        let (mut steps, mut earlier) = (Vec::<Step>::new(), None);
        let has_event = |it: &Summary| it.events().iter().any(|it| it.name() == event);
        for point in (0..self.results.len()).filter(|at| self.results[*at].is_some_and(has_event)) {
            let figure = self.figure(point, event);
            if steps.last().is_none_or(|last| last.figure != figure) {
                steps.push(Step {
                    point,
                    figure: figure.clone(),
                    earlier: earlier.clone(),
                });
            }
            earlier = figure.or(earlier);
        }
        steps
    }
}

impl<'a> Survey<'a> {
    pub fn of(points: &'a [Point], gate: &Gate) -> anyhow::Result<Self> {
        let mut survey = Self {
            points,
            benchmarks: series_of(points, gate.ignore_failure),
            events: Vec::new(),
            rises: Vec::new(),
            gate: gate.clone(),
            has_limits: gate.has_limits(),
            is_undecided: false,
            warnings: Vec::new(),
        };
        if !survey.has_limits {
            survey.gate.limits.extend(NOTABLE_RISE.parse());
        }
        let last = points.len() - 1;
        ensure!(
            survey
                .benchmarks
                .iter()
                .any(|it| it.standing(last).is_some()),
            "no benchmark has a figure"
        );
        // This also finds the mistakes in the limits, which must not pass for those of one step.
        survey.events = survey.compare(
            last,
            |_, it| it.standing(last),
            |comparison| {
                Ok(comparison
                    .sections
                    .iter()
                    .map(|it| (it.event.clone(), it.is_secondary))
                    .collect())
            },
        )?;
        for to in 1..=last {
            survey.judge(to, false, |_| true);
        }
        // Small steps add up, so the two ends are compared too.
        let has_risen = BTreeSet::from_iter(survey.rises.iter().map(|it| it.benchmark));
        let at_end = survey.judgement(last, true).unwrap_or_default().0;
        let mut creeping = BTreeSet::from_iter(
            at_end
                .iter()
                .map(|it| it.benchmark)
                .filter(|it| !has_risen.contains(it)),
        );
        for to in 1..=last {
            if !creeping.is_empty() {
                survey.judge(to, true, |it| creeping.contains(&it.benchmark));
                creeping.retain(|at| survey.rises.iter().all(|it| it.benchmark != *at));
            }
        }
        survey.check_ends();
        let mut seen = BTreeSet::new();
        survey.warnings.retain(|it| seen.insert(it.clone()));
        Ok(survey)
    }

    /// `None` if there is no gate.
    pub fn outcome(&self) -> Option<Decision> {
        match (self.has_limits && !self.rises.is_empty(), self.is_undecided) {
            _ if !self.has_limits && !self.gate.is_strict => None,
            (true, _) => Some(Decision::Exceeded),
            (_, true) => Some(Decision::Undecided),
            _ => Some(Decision::Passed),
        }
    }

    /// The points that have rises, in order.
    pub fn culprits(&self) -> BTreeSet<usize> {
        self.rises.iter().map(|it| it.to).collect()
    }

    pub fn rise(&self, benchmark: usize, event: &str, to: usize) -> Option<&Rise> {
        (self.rises.iter()).find(|it| (it.benchmark, &*it.event, it.to) == (benchmark, event, to))
    }

    /// Compares a point with what came before it or, where a benchmark crept, with its start.
    pub fn explain<T>(
        &self,
        to: usize,
        read: impl FnOnce(&Comparison<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let from = |at, series: &Series<'_>| {
            let rise = self
                .rises
                .iter()
                .find(|it| (it.benchmark, it.to) == (at, to));
            rise.map(|it| it.from)
                .or_else(|| series.standing(to.saturating_sub(1)))
        };
        self.compare(to, from, read)
    }

    /// Every benchmark is on both sides of every comparison, so that one set of limits fits them all.
    fn compare<T>(
        &self,
        to: usize,
        from: impl Fn(usize, &Series<'_>) -> Option<usize>,
        read: impl FnOnce(&Comparison<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let pairs = self.benchmarks.iter().enumerate().filter_map(|(at, it)| {
            Some((
                it.results[from(at, it)?]?.clone(),
                it.results[it.standing(to)?]?.clone(),
            ))
        });
        let (old, new) = pairs.unzip();
        let earlier = self.points[..to].iter().rfind(|it| it.skipped.is_none());
        let [before, after] =
            [earlier.unwrap_or(&self.points[to]), &self.points[to]].map(|it| it.title.clone());
        let [old, new] = Input::pair_of_results([(before, old), (after, new)], &self.gate)?;
        read(&Comparison::of(&old, &new, &self.gate)?)
    }

    /// The rises at a point, the warnings, and whether the gate is in doubt.
    fn judgement(
        &self,
        to: usize,
        has_crept: bool,
    ) -> anyhow::Result<(Vec<Rise>, Vec<String>, bool)> {
        let from =
            |_, it: &Series<'_>| it.standing(if has_crept { 0 } else { to.saturating_sub(1) });
        self.compare(to, from, |comparison| {
            let rises = comparison.failures().filter_map(|(section, row)| {
                let benchmark = self.benchmarks.iter().position(|it| it.name == row.label)?;
                let (event, from) = (
                    section.event.name.clone(),
                    from(benchmark, &self.benchmarks[benchmark])?,
                );
                Some(Rise {
                    benchmark,
                    event,
                    from,
                    to,
                    has_crept,
                })
            });
            let rises = Vec::from_iter(rises);
            let has_failed = comparison.outcome() != Some(Decision::Passed);
            let is_in_doubt = has_failed
                && (rises.is_empty()
                    || self.gate.is_strict && !comparison.machines.differences.is_empty());
            Ok((rises, comparison.warnings.clone(), is_in_doubt))
        })
    }

    fn judge(&mut self, to: usize, has_crept: bool, is_wanted: impl Fn(&Rise) -> bool) {
        let (rises, warnings, is_in_doubt) =
            self.judgement(to, has_crept).unwrap_or_else(|error| {
                let warning = format!("cannot compare {}: {error:#}", self.points[to].title);
                (Vec::new(), vec![warning], true)
            });
        self.rises.extend(rises.into_iter().filter(is_wanted));
        self.warnings.extend(warnings);
        self.is_undecided |= is_in_doubt;
    }

    /// A gap in the middle is bridged, but one at either end hides a change.
    fn check_ends(&mut self) {
        let last = self.points.len() - 1;
        for (at, side) in [(0, "first"), (last, "last")] {
            let title = &self.points[at].title;
            let lacking = self
                .benchmarks
                .iter()
                .filter(|it| it.results[at].is_some() && it.sound(at).is_none());
            let gap = match (
                self.points[at].skipped,
                &Vec::from_iter(lacking.map(|it| it.name.as_str()))[..],
            ) {
                (Some(reason), _) => reason.to_owned(),
                (None, []) => continue,
                (None, names) => format!("has no figure for {}", some_of(names)),
            };
            self.is_undecided = true;
            self.warnings.push(format!(
                "{title} comes {side} and {gap}, so a change there is not seen"
            ));
        }
        self.is_undecided |= last == 0;
        let end = self
            .points
            .iter()
            .rposition(|it| it.skipped.is_none())
            .unwrap_or(last);
        let vanished = self
            .benchmarks
            .iter()
            .filter(|it| it.results[end].is_none() && it.standing(end).is_some());
        if let names @ [_, ..] = &Vec::from_iter(vanished.map(|it| it.name.as_str()))[..] {
            self.is_undecided |= self.gate.is_strict;
            self.warnings.push(format!(
                "{} no longer has {}",
                self.points[end].title,
                some_of(names)
            ));
        }
    }
}

/// In the order of their names. Namesakes within a point are paired in order, as `diff` pairs them.
fn series_of(points: &[Point], allows_errors: bool) -> Vec<Series<'_>> {
    let shared = SharedNames::among(points.iter().flat_map(|it| &it.results));
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (at, point) in points.iter().enumerate() {
        let mut copies = BTreeMap::<String, usize>::new();
        for result in &point.results {
            let name = shared.name_of(result);
            let copy = copies.entry(name.clone()).or_default();
            *copy += 1;
            by_name
                .entry((name, *copy))
                .or_insert_with(|| vec![None; points.len()])[at] = Some(result);
        }
    }
    let series = by_name.into_iter().map(|((name, copy), results)| Series {
        name: if copy == 1 {
            name
        } else {
            format!("{name} ({copy})")
        },
        results,
        allows_errors,
    });
    series.collect()
}
