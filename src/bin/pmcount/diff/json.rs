//! A comparison as JSON. docs/formats.md specifies it.

use num_traits::Zero;
use serde::Serialize;

use super::breakdown::{Breakdown, FunctionChange, Pair};
use super::comparison::Comparison;
use super::input::{InputKind, Value};
use super::row::{Decision, Presence, Row};
use super::source::annotation;
use super::view::View;
use crate::shared::annotation::{Annotator, Extent};
use crate::shared::attribution::SourceLine;
use crate::shared::listing::Edit;
use crate::shared::number::{self, JsonNumber};
use crate::shared::output;
use crate::shared::statistic::Statistic;

#[derive(Serialize)]
struct Body<'a> {
    kind: InputKind,
    old: &'a str,
    new: &'a str,
    limit: Option<String>,
    strict: bool,
    outcome: Option<Decision>,
    vanished: Vec<&'a str>,
    machine_differences: Vec<&'a String>,
    events: Vec<EventDiff<'a>>,
    warnings: Vec<String>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct EventDiff<'a> {
    name: &'a str,
    unit: &'a str,
    gated: bool,
    changes: Vec<Change<'a>>,
}

#[derive(Serialize)]
struct Change<'a> {
    label: &'a str,
    presence: Presence,
    old: Side,
    new: Side,
    change: Option<JsonNumber>,
    percent: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    statistic: Option<Statistic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    noise: Option<JsonNumber>,
    outcome: Option<Decision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu_dependent_change: Option<JsonNumber>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rose_most: Option<FunctionDiffs<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<FunctionDiffs<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Vec<OwnLineDiff>>,
}

#[derive(Serialize)]
struct OwnLineDiff {
    file: String,
    line: u32,
    edit: Edit,
    #[serde(flatten)]
    count: Figures,
}

#[derive(Serialize)]
struct FunctionDiffs<'a> {
    list: Vec<FunctionDiff<'a>>,
    others: Others,
}

#[derive(Serialize)]
struct Others {
    number: usize,
    #[serde(flatten)]
    count: Figures,
}

#[derive(Serialize)]
struct FunctionDiff<'a> {
    name: &'a str,
    #[serde(flatten)]
    count: Figures,
    cpu_dependent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<Figures>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inclusive: Option<Figures>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    inlined: Vec<Inlined<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    lines: Vec<LineDiff<'a>>,
}

#[derive(Serialize)]
struct Inlined<'a> {
    name: &'a str,
    #[serde(flatten)]
    count: Figures,
}

#[derive(Serialize)]
struct LineDiff<'a> {
    #[serde(flatten)]
    place: SourceLine<'a>,
    #[serde(flatten)]
    count: Figures,
}

#[derive(Serialize)]
struct Figures {
    old: JsonNumber,
    new: JsonNumber,
    change: JsonNumber,
}

#[derive(Serialize)]
struct Side {
    value: Option<JsonNumber>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_least: Option<JsonNumber>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimate: Option<JsonNumber>,
    #[serde(flatten)]
    repeats: Repeats,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Repeats {
    Calls(Option<u64>),
    Operations(Option<u64>),
}

fn side(kind: InputKind, value: &Value, calls: Option<u64>) -> Side {
    let (at_least, estimate) = match value {
        Value::AtLeast(number) => (Some(JsonNumber::of(number)), None),
        Value::Estimate(number) => (None, Some(JsonNumber::of(number))),
        Value::Exact(_) | Value::Missing => (None, None),
    };
    let repeats = match kind {
        InputKind::Profile => Repeats::Calls(calls),
        InputKind::Results => Repeats::Operations(calls),
    };
    Side {
        value: value.exact().map(JsonNumber::of),
        at_least,
        estimate,
        repeats,
    }
}

fn figures(pair: &Pair) -> Figures {
    Figures {
        old: JsonNumber::of(&pair.old),
        new: JsonNumber::of(&pair.new),
        change: JsonNumber::of(&pair.change),
    }
}

fn function<'a>(
    breakdown: &Breakdown<'a>,
    function: &FunctionChange<'a>,
    view: &View,
) -> FunctionDiff<'a> {
    let call_totals = breakdown.call_totals(function);
    let inlined = breakdown.inlined(function).into_iter();
    let lines = view.has_lines.then(|| breakdown.lines(function));
    FunctionDiff {
        name: function.name,
        count: figures(&function.count),
        cpu_dependent: function.is_cpu_dependent(),
        calls: call_totals.as_ref().map(|[calls, _]| figures(calls)),
        inclusive: call_totals
            .as_ref()
            .map(|[_, inclusive]| figures(inclusive)),
        inlined: inlined
            .map(|(name, it)| Inlined {
                name,
                count: figures(&it),
            })
            .collect(),
        lines: (lines.into_iter().flatten())
            .map(|(place, it)| LineDiff {
                place,
                count: figures(&it),
            })
            .collect(),
    }
}

fn functions<'a>(
    breakdown: &Breakdown<'a>,
    listed: Vec<&FunctionChange<'a>>,
    view: &View,
) -> FunctionDiffs<'a> {
    let (number, rest) = breakdown.others(&listed);
    FunctionDiffs {
        list: listed
            .iter()
            .map(|it| function(breakdown, it, view))
            .collect(),
        others: Others {
            number,
            count: figures(&rest),
        },
    }
}

fn source(row: &Row<'_>, annotator: &Annotator) -> Option<Vec<OwnLineDiff>> {
    let breakdown = row.breakdown.as_ref()?;
    let listing = annotation(row, annotator)?.listing(Extent::All(usize::MAX))?;
    let counted = listing.lines().filter(|(_, line)| line.counts != [0, 0]);
    Some(Vec::from_iter(counted.map(|(file, line)| OwnLineDiff {
        file: file.name.clone(),
        line: line.number,
        edit: line.edit,
        count: figures(&breakdown.pair(line.counts)),
    })))
}

fn change<'a>(
    comparison: &Comparison<'_>,
    row: &'a Row<'_>,
    view: &View,
    annotator: &Annotator,
) -> Change<'a> {
    let (kind, breakdown) = (comparison.old.kind, row.breakdown.as_ref());
    let own_limit = row.limit.filter(|_| comparison.gate.only_limit().is_none());
    let has_failed = row.outcome == Some(Decision::Exceeded);
    Change {
        label: &row.label,
        presence: row.presence,
        old: side(kind, &row.old, row.old_calls),
        new: side(kind, &row.new, row.new_calls),
        change: row.change.as_ref().map(JsonNumber::of),
        percent: row.percent().as_ref().map(number::approximate),
        statistic: row.statistic,
        noise: (!row.noise.is_zero()).then(|| JsonNumber::of(&row.noise)),
        outcome: row.outcome,
        limit: own_limit.map(ToString::to_string),
        cpu_dependent_change: breakdown
            .map(|it| JsonNumber::of(&it.cpu_dependent_change().unwrap_or_default())),
        rose_most: breakdown
            .filter(|_| has_failed)
            .map(|it| functions(it, it.rises(), view)),
        functions: breakdown
            .filter(|_| view.by_function)
            .map(|it| functions(it, it.changed.iter().collect(), view)),
        source: view.has_lines.then(|| source(row, annotator)).flatten(),
    }
}

pub fn print(
    comparison: &Comparison<'_>,
    view: &View,
    annotator: &Annotator,
) -> anyhow::Result<()> {
    let kind = comparison.old.kind;
    let events = comparison.sections.iter().map(|section| EventDiff {
        name: &section.event.name,
        unit: &section.event.unit_name,
        gated: section.is_gated,
        changes: section
            .rows
            .iter()
            .map(|row| change(comparison, row, view, annotator))
            .collect(),
    });
    let limits = Vec::from_iter(comparison.gate.limits.iter().map(ToString::to_string));
    let body = Body {
        kind,
        old: &comparison.old.origin.file,
        new: &comparison.new.origin.file,
        limit: (!limits.is_empty()).then(|| limits.join(", ")),
        strict: comparison.gate.is_strict,
        outcome: comparison.outcome(),
        vanished: comparison.vanished().collect(),
        machine_differences: comparison.machines.differences.iter().collect(),
        events: events.collect(),
        warnings: [comparison.warnings.clone(), annotator.warnings()].concat(),
        notes: &comparison.notes,
    };
    output::print_json("pmcount-diff", 1, &body)
}
