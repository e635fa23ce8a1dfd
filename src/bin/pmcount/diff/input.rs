//! A profile or a file of saved results, brought to one shape.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, ensure};
use pmcount::__program::unit_name;
use pmcount::bench::{self, EventSummary};
use pmcount::profile::{Profile, Warning};
use serde::Serialize;

use super::gate::Gate;
use super::spans;
use crate::report::profile::rows::Rows;
use crate::shared::attribution::{Absence, Attributed, some_of};
use crate::shared::comparable::{EventKind, Provenance};
use crate::shared::failure;
use crate::shared::label_filter::LabelFilter;
use crate::shared::number::{self, Number};
use crate::shared::result_names::SharedNames;
use crate::shared::source::{self, Content};
use crate::shared::statistic::{Measured, Statistic, is_partial_mean};

const MAX_RESULTS_EVENTS: usize = 2000;

/// Which figures a profile gives.
pub struct SpanChoice<'a> {
    pub by_argument: bool,
    pub filter: &'a LabelFilter,
    pub wants_tree: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum InputKind {
    Profile,
    Results,
}

impl InputKind {
    /// What its files have figures for.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Profile => "label",
            Self::Results => "benchmark",
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Value {
    Exact(Number),
    AtLeast(Number),
    Estimate(Number),
    Missing,
}

impl Value {
    pub fn exact(&self) -> Option<&Number> {
        match self {
            Self::Exact(number) => Some(number),
            _ => None,
        }
    }

    pub fn lower_bound(&self) -> Option<&Number> {
        match self {
            Self::Exact(number) | Self::AtLeast(number) => Some(number),
            _ => None,
        }
    }
}

/// One event of one label or result.
pub struct Measurement {
    pub value: Value,
    /// How far from the value another measurement of the same work may lie.
    pub noise: Number,
    /// Which of a result's figures the value is.
    pub statistic: Option<Statistic>,
    /// A label's calls, or the operations that a result's value is divided by.
    pub calls: Option<u64>,
    /// What was not counted, in words.
    pub shortfall: Option<String>,
    /// Whether the work failed or stopped early, so that the value is for less of it.
    pub has_failed: bool,
    /// The position of its result, and of its event in that.
    position: Option<(usize, usize)>,
}

/// A name, and which of the results with that name and event it is, from 1.
pub type Key = (String, usize);

pub struct Input {
    pub kind: InputKind,
    pub origin: Provenance,
    /// For each event's name.
    pub measures: BTreeMap<String, BTreeMap<Key, Measurement>>,
    /// Empty for a profile.
    pub results: Vec<bench::Summary>,
    /// A profile's, if a page is to draw it.
    pub call_tree: Option<Rows>,
    /// The labels, or the names of the results, among them any that has no events.
    pub names: BTreeSet<String>,
    /// The name of each result, which has its package and target if the name alone is shared.
    pub labels: Vec<String>,
    /// The names that could belong to any of several packages or targets.
    pub ambiguous: BTreeSet<String>,
    pub is_cut_short: bool,
    /// Whether a profile has threads with no counts.
    has_uncounted_threads: bool,
    /// Whether the work of any result failed or stopped early.
    pub has_failed: bool,
    pub notes: BTreeSet<String>,
    pub warnings: Vec<String>,
}

impl Input {
    /// The names of results depend on both files, so the two are taken together.
    pub fn pair_of(
        [old, new]: [(&Path, Content); 2],
        reading: &SpanChoice<'_>,
        gate: &Gate,
    ) -> anyhow::Result<[Self; 2]> {
        let inputs = [Self::read(old, reading)?, Self::read(new, reading)?];
        reading.filter.check_matched()?;
        Self::named_together(inputs, gate)
    }

    pub fn pair_of_results(
        sets: [(String, Vec<bench::Summary>); 2],
        gate: &Gate,
    ) -> anyhow::Result<[Self; 2]> {
        Self::named_together(
            sets.map(|(title, results)| Self::of_results(title, results)),
            gate,
        )
    }

    fn named_together(mut inputs: [Self; 2], gate: &Gate) -> anyhow::Result<[Self; 2]> {
        let shared = SharedNames::among(inputs.iter().flat_map(|input| &input.results));
        for input in &mut inputs {
            input.has_failed = input.has_uncounted_threads && !gate.ignore_uncounted;
            (input.add_results(&shared, gate))
                .with_context(|| format!("cannot read {:?}", input.origin.file))?;
        }
        Ok(inputs)
    }

    fn of_results(file: String, results: Vec<bench::Summary>) -> Self {
        Self {
            results,
            ..Self::empty(InputKind::Results, Provenance::new(file, Vec::new()))
        }
    }

    fn read((path, content): (&Path, Content), reading: &SpanChoice<'_>) -> anyhow::Result<Self> {
        let file = path.display().to_string();
        match content {
            Content::Profile(profile) if source::is_file(path) => {
                Ok(Self::of_profile(file, *profile, reading)?)
            }
            Content::Profile(first) if source::is_folder(path) => {
                let mut sum = Self::of_profile(file, *first, reading)?;
                for later in &source::in_folder(path)?[1..] {
                    sum.add(Self::read((later, source::open(later)?), reading)?)?;
                }
                Ok(sum)
            }
            Content::Profile(profile) => Self::of_profile(file, *profile, reading)
                .with_context(|| format!("cannot read {path:?}")),
            Content::Results(results) => {
                reading.filter.refuse_for_results(path)?;
                ensure!(
                    !reading.by_argument,
                    "--by-argument needs a profile, and {path:?} holds saved results"
                );
                ensure!(
                    !results.is_empty(),
                    "cannot read {path:?}: it holds no results; did the run that wrote it fail?"
                );
                Ok(Self::of_results(file, results))
            }
        }
    }

    /// Adds another profile of the same events. The sum has no call tree.
    fn add(&mut self, other: Self) -> anyhow::Result<()> {
        let (ours, theirs) = (&self.origin, &other.origin);
        ensure!(
            other.kind == InputKind::Profile && ours.events == theirs.events,
            "cannot add {} to the profiles before it in {}: their events differ",
            theirs.file,
            ours.file
        );
        self.warnings.extend(ours.mismatches(theirs, &ours.events));
        (self.warnings).extend(
            other
                .warnings
                .iter()
                .map(|it| format!("{}: {it}", theirs.file)),
        );
        self.notes.extend(other.notes);
        self.names.extend(other.names);
        self.call_tree = None;
        self.is_cut_short |= other.is_cut_short;
        self.has_uncounted_threads |= other.has_uncounted_threads;
        for (event, theirs) in other.measures {
            let ours = self.measures.entry(event).or_default();
            for (key, mut measure) in theirs {
                if let Some(earlier) = ours.remove(&key) {
                    let sum = [&earlier, &measure]
                        .iter()
                        .filter_map(|it| it.value.lower_bound())
                        .sum();
                    measure.value = Value::Exact(sum);
                    measure.calls =
                        (earlier.calls.zip(measure.calls)).map(|(a, b)| a.saturating_add(b));
                    measure.shortfall = earlier.shortfall.or(measure.shortfall);
                }
                ours.insert(key, measure);
            }
            for measure in ours
                .values_mut()
                .filter(|it| self.is_cut_short || it.shortfall.is_some())
            {
                measure.value =
                    Value::AtLeast(measure.value.lower_bound().cloned().unwrap_or_default());
            }
        }
        Ok(())
    }

    fn empty(kind: InputKind, origin: Provenance) -> Self {
        Self {
            kind,
            origin,
            measures: BTreeMap::new(),
            results: Vec::new(),
            call_tree: None,
            names: BTreeSet::new(),
            labels: Vec::new(),
            ambiguous: BTreeSet::new(),
            is_cut_short: false,
            has_uncounted_threads: false,
            has_failed: false,
            notes: BTreeSet::new(),
            warnings: Vec::new(),
        }
    }

    fn of_profile(
        file: String,
        mut profile: Profile,
        reading: &SpanChoice<'_>,
    ) -> pmcount::Result<Self> {
        reading.filter.apply(&mut profile);
        let (rows, sums, call_tree) =
            spans::add_up(&mut profile, reading.by_argument, reading.wants_tree)?;
        let mut input = Self::empty(InputKind::Profile, Provenance::of_profile(file, &profile));
        input.call_tree = call_tree;
        input.is_cut_short = profile.warnings().contains(&Warning::CutShort);
        input.names.extend(rows.keys().cloned());
        input.has_uncounted_threads =
            (profile.warnings().iter()).any(|it| matches!(it, Warning::NoCounters { .. }));
        input.notes.extend(profile.caveats().iter().cloned());
        input
            .warnings
            .extend(crate::shared::output::profile_warnings(&profile));
        for (at, event) in profile.events().iter().enumerate() {
            let measures = rows.iter().map(|(name, &row)| {
                let (amount, spans) = (sums.figures(row)[at].own, sums.calls(row));
                let shortfall = amount.value().is_none().then(|| {
                    format!(
                        "of {} spans, {} lost a counter and {} did not finish",
                        spans.calls, spans.lost, spans.unfinished
                    )
                });
                let counted = number::whole(amount.counted());
                let value = if shortfall.is_some() || input.is_cut_short {
                    Value::AtLeast(counted)
                } else {
                    Value::Exact(counted)
                };
                (
                    (name.clone(), 1),
                    Measurement {
                        value,
                        noise: Number::default(),
                        statistic: None,
                        calls: Some(spans.calls),
                        shortfall,
                        has_failed: false,
                        position: None,
                    },
                )
            });
            input
                .measures
                .insert(event.name().to_owned(), measures.collect());
        }
        Ok(input)
    }

    fn add_results(&mut self, shared: &SharedNames, gate: &Gate) -> anyhow::Result<()> {
        self.labels = self.results.iter().map(|it| shared.name_of(it)).collect();
        let mut copies = BTreeMap::<(&str, &str), usize>::new();
        let mut failures = BTreeMap::<String, Vec<&str>>::new();
        for (at, (result, label)) in self.results.iter().zip(&self.labels).enumerate() {
            let uncounted = result.uncounted().map(str::to_owned);
            let failure = failure::of(result, gate.ignore_failure)
                .or(uncounted.filter(|_| !gate.ignore_uncounted));
            let has_failed = failure.is_some();
            if let Some(failure) = failure {
                failures.entry(failure).or_default().push(label);
            }
            self.names.insert(label.clone());
            (self.ambiguous).extend(shared.is_ambiguous(result).then(|| label.clone()));
            self.notes.extend(result.notes().iter().cloned());
            for (event_at, event) in result.events().iter().enumerate() {
                let kind = EventKind {
                    name: event.name().to_owned(),
                    unit: event.unit(),
                    unit_name: unit_name(event).to_owned(),
                };
                let events = &mut self.origin.events;
                match events.iter().find(|known| known.name == kind.name) {
                    Some(known) => ensure!(*known == kind, "`{}` has two units", kind.name),
                    None => events.push(kind),
                }
                ensure!(
                    events.len() <= MAX_RESULTS_EVENTS,
                    "it has over {MAX_RESULTS_EVENTS} events"
                );
                let copy = copies.entry((label, event.name())).or_default();
                *copy += 1;
                let measures = self.measures.entry(event.name().to_owned()).or_default();
                measures.insert(
                    (label.clone(), *copy),
                    Measurement {
                        position: Some((at, event_at)),
                        ..Measurement::of(result, event, Statistic::of(event), has_failed)
                    },
                );
            }
        }
        self.has_failed |= !failures.is_empty();
        for (failure, names) in failures {
            (self.warnings).push(format!("{}: {failure}", some_of(&names)));
        }
        Ok(())
    }

    /// `None` in a profile.
    pub fn source_of(&self, measure: &Measurement) -> Option<(&bench::Summary, &EventSummary)> {
        let (result, event) = measure.position?;
        let result = &self.results[result];
        Some((result, &result.events()[event]))
    }

    /// The least run in place of a mean, for a comparison with a result that has no mean.
    pub fn least_run(&self, measure: &Measurement) -> Option<Measurement> {
        let (result, event) = self.source_of(measure)?;
        Some(Measurement {
            position: measure.position,
            ..Measurement::of(result, event, Statistic::Min, measure.has_failed)
        })
    }

    /// `None` in a profile.
    pub fn attribution(&self, measure: &Measurement) -> Option<Result<Attributed<'_>, Absence>> {
        let (result, event) = self.source_of(measure)?;
        let is_of_another_figure = measure.statistic == Some(Statistic::Min)
            && event.functions().is_some()
            && event.mean().is_some_and(|mean| Some(mean) != event.min());
        Some(match is_of_another_figure {
            true => Err(Absence::OfTheMean),
            false => Attributed::of(result, event),
        })
    }

    /// The name that a label has without its package and target.
    pub fn short_names(&self) -> impl Iterator<Item = (&str, &str)> {
        let names = self.results.iter().map(bench::Summary::name);
        self.labels.iter().map(String::as_str).zip(names)
    }

    /// Whether a result of that name has the event.
    pub fn has(&self, name: &str, event: &EventKind) -> bool {
        (self.measures.get(&event.name)).is_some_and(|it| it.contains_key(&(name.to_owned(), 1)))
    }

    /// The value of a label or result that the file does not have.
    pub fn absent_value(&self) -> Value {
        match self.kind {
            InputKind::Profile if self.is_cut_short => Value::AtLeast(number::whole(0)),
            InputKind::Profile => Value::Exact(number::whole(0)),
            InputKind::Results => Value::Missing,
        }
    }
}

impl Measurement {
    fn of(
        result: &bench::Summary,
        event: &EventSummary,
        statistic: Statistic,
        has_failed: bool,
    ) -> Self {
        let (runs, estimated) = (result.runs(), event.estimated_runs());
        let (value, noise) = match statistic.measured(result, event) {
            Some(Measured { value, noise }) if estimated > 0 => (Value::Estimate(value), noise),
            Some(Measured { value, noise }) => (Value::Exact(value), noise),
            None => (Value::Missing, Number::default()),
        };
        let shortfalls: Vec<String> = event
            .missing()
            // Why the run did not finish has a warning of its own.
            .filter(|(reason, _)| Some(*reason) != result.unfinished())
            .map(|(reason, some)| format!("no value in {some} of {runs} runs: {reason}"))
            .chain(
                (estimated > 0).then(|| format!("only an estimate in {estimated} of {runs} runs")),
            )
            .chain((runs == 0).then(|| "no runs".to_owned()))
            .collect();
        Self {
            value,
            noise,
            statistic: Some(statistic),
            calls: result.operations(),
            shortfall: (!shortfalls.is_empty()).then(|| shortfalls.join("; ")),
            has_failed: has_failed || is_partial_mean(event),
            position: None,
        }
    }
}
