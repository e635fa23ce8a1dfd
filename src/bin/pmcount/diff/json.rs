//! A comparison as JSON. docs/formats.md specifies it.

use num_traits::ToPrimitive;
use serde::Serialize;

use super::comparison::{Comparison, Outcome, Presence, Row};
use super::input::{Kind, Value};
use super::number::{self, Number};
use crate::shared::output;

#[derive(Serialize)]
struct Body<'a> {
    kind: Kind,
    old: &'a str,
    new: &'a str,
    limit: Option<String>,
    outcome: Option<Outcome>,
    events: Vec<Event<'a>>,
    warnings: &'a [String],
    notes: &'a [String],
}

#[derive(Serialize)]
struct Event<'a> {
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
    change: Option<Figure>,
    percent: Option<f64>,
    outcome: Option<Outcome>,
}

#[derive(Serialize)]
struct Side {
    value: Option<Figure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_least: Option<Figure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimate: Option<Figure>,
    #[serde(flatten)]
    repeats: Repeats,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Repeats {
    Calls(Option<u64>),
    Operations(Option<u64>),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Figure {
    Whole(i128),
    Real(f64),
}

fn figure(number: &Number) -> Figure {
    let whole = number.to_i128().filter(|_| number.is_integer());
    whole.map_or_else(|| Figure::Real(number::approximate(number)), Figure::Whole)
}

fn side(kind: Kind, value: &Value, calls: Option<u64>) -> Side {
    let (at_least, estimate) = match value {
        Value::AtLeast(number) => (Some(figure(number)), None),
        Value::Estimate(number) => (None, Some(figure(number))),
        Value::Exact(_) | Value::Missing => (None, None),
    };
    let repeats = match kind {
        Kind::Profile => Repeats::Calls(calls),
        Kind::Results => Repeats::Operations(calls),
    };
    Side {
        value: value.exact().map(figure),
        at_least,
        estimate,
        repeats,
    }
}

fn change(kind: Kind, row: &Row) -> Change<'_> {
    Change {
        label: &row.label,
        presence: row.presence,
        old: side(kind, &row.old, row.old_calls),
        new: side(kind, &row.new, row.new_calls),
        change: row.change.as_ref().map(figure),
        percent: row.percent().as_ref().map(number::approximate),
        outcome: row.outcome,
    }
}

pub fn print(comparison: &Comparison<'_>) -> anyhow::Result<()> {
    let kind = comparison.old.kind;
    let events = comparison.sections.iter().map(|section| Event {
        name: &section.event.name,
        unit: &section.event.unit_name,
        gated: section.is_gated,
        changes: section.rows.iter().map(|row| change(kind, row)).collect(),
    });
    let body = Body {
        kind,
        old: &comparison.old.origin.file,
        new: &comparison.new.origin.file,
        limit: comparison.limit.map(ToString::to_string),
        outcome: comparison.outcome(),
        events: events.collect(),
        warnings: &comparison.warnings,
        notes: &comparison.notes,
    };
    output::print_json("pmcount-diff", 1, &body)
}
