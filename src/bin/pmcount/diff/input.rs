//! A profile or a file of saved results, brought to one shape.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, ensure};
use pmcount::__program::unit_name;
use pmcount::bench::{self, EventSummary};
use pmcount::profile::{Profile, Warning};
use serde::Serialize;

use super::spans;
use crate::shared::attribution::{Absence, Attribution, some_of};
use crate::shared::comparable::{EventKind, Origin};
use crate::shared::failure;
use crate::shared::label_filter::LabelFilter;
use crate::shared::number::{self, Number};
use crate::shared::source::{self, Content};

const MAX_RESULTS_EVENTS: usize = 1000;

/// The options that decide which figures a profile gives.
#[derive(clap::Args)]
pub struct Reading {
    /// Compare each argument of a profile's labels apart, under the name `label(argument)`
    #[arg(long)]
    by_argument: bool,
    #[command(flatten)]
    pub filter: LabelFilter,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Profile,
    Results,
}

impl Kind {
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
pub struct Measure {
    pub value: Value,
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
    pub kind: Kind,
    pub origin: Origin,
    /// For each event's name.
    pub measures: BTreeMap<String, BTreeMap<Key, Measure>>,
    /// Empty for a profile.
    pub results: Vec<bench::Summary>,
    /// The labels, or the names of the results, among them any that has no events.
    pub names: BTreeSet<String>,
    pub is_cut_short: bool,
    /// Whether the work of any result failed or stopped early.
    pub has_failed: bool,
    pub notes: BTreeSet<String>,
    pub warnings: Vec<String>,
}

impl Input {
    /// With `allows_errors`, the runs of a command that failed are treated as good ones.
    pub fn read(path: &Path, reading: &Reading, allows_errors: bool) -> anyhow::Result<Self> {
        let file = path.display().to_string();
        let unreadable = || format!("cannot read {path:?}");
        match source::open(path)? {
            Content::Profile(profile) if source::is_file(path) => {
                Ok(Self::of_profile(file, *profile, reading)?)
            }
            Content::Profile(profile) => {
                Self::of_profile(file, *profile, reading).with_context(unreadable)
            }
            Content::Results(results) => {
                reading.filter.refuse_for_results(path)?;
                ensure!(
                    !reading.by_argument,
                    "--by-argument needs a profile, and {path:?} holds saved results"
                );
                Self::of_results(file, results, allows_errors).with_context(unreadable)
            }
        }
    }

    fn empty(kind: Kind, origin: Origin) -> Self {
        Self {
            kind,
            origin,
            measures: BTreeMap::new(),
            results: Vec::new(),
            names: BTreeSet::new(),
            is_cut_short: false,
            has_failed: false,
            notes: BTreeSet::new(),
            warnings: Vec::new(),
        }
    }

    fn of_profile(file: String, mut profile: Profile, reading: &Reading) -> pmcount::Result<Self> {
        reading.filter.apply(&mut profile);
        let (rows, sums) = spans::add_up(&mut profile, reading.by_argument)?;
        let mut input = Self::empty(Kind::Profile, Origin::of_profile(file, &profile));
        input.is_cut_short = profile.warnings().contains(&Warning::CutShort);
        input.names.extend(rows.keys().cloned());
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
                    Measure {
                        value,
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

    fn of_results(
        file: String,
        results: Vec<bench::Summary>,
        allows_errors: bool,
    ) -> anyhow::Result<Self> {
        ensure!(
            !results.is_empty(),
            "it holds no results; did the run that wrote it fail?"
        );
        let mut input = Self::empty(Kind::Results, Origin::new(file, Vec::new()));
        let mut copies = BTreeMap::<(&str, &str), usize>::new();
        let mut failures = BTreeMap::<String, Vec<&str>>::new();
        for (at, result) in results.iter().enumerate() {
            let failure = failure::of(result, allows_errors);
            let has_failed = failure.is_some();
            if let Some(failure) = failure {
                failures.entry(failure).or_default().push(result.name());
            }
            input.names.insert(result.name().to_owned());
            input.notes.extend(result.notes().iter().cloned());
            for (event_at, event) in result.events().iter().enumerate() {
                let kind = EventKind {
                    name: event.name().to_owned(),
                    unit: event.unit(),
                    unit_name: unit_name(event).to_owned(),
                };
                let events = &mut input.origin.events;
                match events.iter().find(|known| known.name == kind.name) {
                    Some(known) => ensure!(*known == kind, "`{}` has two units", kind.name),
                    None => events.push(kind),
                }
                ensure!(
                    events.len() <= MAX_RESULTS_EVENTS,
                    "it has over {MAX_RESULTS_EVENTS} events"
                );
                let copy = copies.entry((result.name(), event.name())).or_default();
                *copy += 1;
                let measures = input.measures.entry(event.name().to_owned()).or_default();
                measures.insert(
                    (result.name().to_owned(), *copy),
                    Measure {
                        position: Some((at, event_at)),
                        ..least_run(result, event, has_failed)
                    },
                );
            }
        }
        input.has_failed = !failures.is_empty();
        for (failure, names) in failures {
            input
                .warnings
                .push(format!("{}: {failure}", some_of(&names)));
        }
        input.results = results;
        Ok(input)
    }

    /// `None` in a profile.
    pub fn attribution(&self, measure: &Measure) -> Option<Result<Attribution<'_>, Absence>> {
        let (result, event) = measure.position?;
        let result = &self.results[result];
        Some(Attribution::of(result, &result.events()[event]))
    }

    /// Whether a result of that name has the event.
    pub fn has(&self, name: &str, event: &EventKind) -> bool {
        (self.measures.get(&event.name)).is_some_and(|it| it.contains_key(&(name.to_owned(), 1)))
    }

    /// The value of a label or result that the file does not have.
    pub fn absent_value(&self) -> Value {
        match self.kind {
            Kind::Profile if self.is_cut_short => Value::AtLeast(number::whole(0)),
            Kind::Profile => Value::Exact(number::whole(0)),
            Kind::Results => Value::Missing,
        }
    }
}

fn least_run(result: &bench::Summary, event: &EventSummary, has_failed: bool) -> Measure {
    let (runs, estimated) = (result.runs(), event.estimated_runs());
    let least = event.min().map(number::of);
    let value = match least.map(|least| least / number::whole(result.operations().unwrap_or(1))) {
        Some(least) if estimated > 0 => Value::Estimate(least),
        Some(least) => Value::Exact(least),
        None => Value::Missing,
    };
    let shortfalls: Vec<String> = event
        .missing()
        .map(|(reason, some)| format!("no value in {some} of {runs} runs: {reason}"))
        .chain((estimated > 0).then(|| format!("only an estimate in {estimated} of {runs} runs")))
        .chain((runs == 0).then(|| "no runs".to_owned()))
        .collect();
    Measure {
        value,
        calls: result.operations(),
        shortfall: (!shortfalls.is_empty()).then(|| shortfalls.join("; ")),
        has_failed,
        position: None,
    }
}
