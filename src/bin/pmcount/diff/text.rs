//! A comparison in words and cells, and as plain text.

use std::io::{self, Write};

use super::comparison::{Blindness, Comparison, Outcome, Presence, Row, Section};
use super::input::{Kind, Value};
use super::number;
use crate::shared::output::{self, Align, Table};

pub fn write(out: &mut dyn Write, comparison: &Comparison<'_>, top: usize) -> io::Result<()> {
    for (at, section) in comparison.sections.iter().enumerate() {
        let gap = if at == 0 { "" } else { "\n" };
        writeln!(
            out,
            "{gap}{}: {}",
            output::inert(&section.event.name),
            subject(comparison, section)
        )?;
        let (rows, rest) = shown(section, top);
        if !rows.is_empty() {
            let mut table = Table::new(columns(comparison.old.kind, section));
            rows.into_iter()
                .for_each(|row| table.row(cells(row, section)));
            write!(out, "{table}")?;
        }
        writeln!(out, "{rest}")?;
    }
    verdict(comparison).map_or(Ok(()), |verdict| writeln!(out, "\n{verdict}"))
}

/// What a section's figures are.
pub fn subject(comparison: &Comparison<'_>, section: &Section) -> String {
    let figures = match comparison.old.kind {
        Kind::Profile => "self, by label",
        Kind::Results if !section.has_calls => "the least run",
        Kind::Results if section.rows.iter().all(Row::has_calls) => "the least run, per operation",
        Kind::Results => "the least run, per operation where operations are given",
    };
    let is_exempt = comparison.limit.is_some() && !section.is_gated;
    format!("{figures}{}", if is_exempt { " (not gated)" } else { "" })
}

pub fn columns(kind: Kind, section: &Section) -> Vec<(&'static str, Align)> {
    let (label, calls) = match kind {
        Kind::Profile => ("label", "calls"),
        Kind::Results => ("name", "operations"),
    };
    let right = |title| (title, Align::Right);
    let mut columns = vec![(label, Align::Left)];
    columns.extend(["old", "new", "change", "%"].map(right));
    columns.extend(section.has_calls.then(|| right(calls)));
    columns.push(("", Align::Left));
    columns
}

/// The rows to print, and a sentence that accounts for all of them.
pub fn shown(section: &Section, top: usize) -> (Vec<&Row>, String) {
    let listed = || section.rows.iter().filter(|row| !row.is_unchanged());
    let rows: Vec<&Row> = listed()
        .enumerate()
        .filter(|(at, row)| *at < top || row.outcome == Some(Outcome::Exceeded))
        .map(|(_, row)| row)
        .collect();
    let unchanged = section.rows.len() - listed().count();
    let mut rest = format!("{unchanged} of {} unchanged", section.rows.len());
    if let hidden @ 1.. = listed().count() - rows.len() {
        rest += &format!(", and {hidden} more not shown");
    }
    (rows, rest + ".")
}

/// Only the first cell holds the user's text.
pub fn cells(row: &Row, section: &Section) -> Vec<String> {
    let unit = section.event.unit;
    let dash = || "-".to_owned();
    let value = |value: &Value| match value {
        Value::Exact(number) => number::quantity(number, unit),
        Value::AtLeast(number) => format!("≥{}", number::quantity(number, unit)),
        Value::Estimate(number) => format!("≈{}", number::quantity(number, unit)),
        Value::Missing => dash(),
    };
    let change = row
        .change
        .as_ref()
        .map(|it| format!("{}{}", number::sign(it), number::quantity(it, unit)));
    let percent = row
        .percent()
        .map(|it| format!("{}{}%", number::sign(&it), number::fractional(&it)));
    let [old_calls, new_calls] =
        [row.old_calls, row.new_calls].map(|calls| calls.map_or_else(dash, output::grouped));
    let presence = match row.presence {
        Presence::Both => None,
        Presence::New => Some("new"),
        Presence::Vanished => Some("vanished"),
    };
    let outcome = match row.outcome {
        Some(Outcome::Exceeded) => Some("over the limit"),
        Some(Outcome::Undecided) => Some("not checked"),
        Some(Outcome::Passed) | None => None,
    };
    let mut cells = vec![
        row.label.clone(),
        value(&row.old),
        value(&row.new),
        change.unwrap_or_else(dash),
        percent.unwrap_or_else(dash),
    ];
    cells.extend(section.has_calls.then(|| {
        if old_calls == new_calls {
            new_calls
        } else {
            format!("{old_calls} → {new_calls}")
        }
    }));
    cells.push(Vec::from_iter(presence.into_iter().chain(outcome)).join(", "));
    cells
}

/// `None` without a limit.
pub fn verdict(comparison: &Comparison<'_>) -> Option<String> {
    let limit = comparison.limit?;
    let rows = comparison.sections.iter().flat_map(|section| &section.rows);
    Some(match comparison.outcome()? {
        Outcome::Passed => {
            let doubt = match comparison.blindness {
                None => "",
                Some(Blindness::OnlyFaults) => {
                    " Of what was gated, only faults counted anything, so the gate cannot see a \
                     rise in the work done."
                }
                Some(Blindness::OnlyZeros) => {
                    " Every one is 0 in both files, so the gate cannot see the work done."
                }
            };
            format!("Passed: no gated figure rose by more than {limit}.{doubt}")
        }
        Outcome::Undecided => {
            format!("Undecided: too much is missing to check the limit of {limit}.")
        }
        Outcome::Exceeded => match rows
            .filter(|row| row.outcome == Some(Outcome::Exceeded))
            .count()
        {
            1 => format!("Failed: 1 figure rose by more than {limit}."),
            many => format!("Failed: {many} figures rose by more than {limit}."),
        },
    })
}
