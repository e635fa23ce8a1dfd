//! A comparison in words and cells, and as plain text.

use std::io::{self, Write};

use num_traits::Zero;

use super::comparison::Comparison;
use super::functions::{self, Titled};
use super::input::{Kind, Value};
use super::row::{Outcome, Presence, Row, Section};
use super::verdict;
use super::view::View;
use crate::shared::number;
use crate::shared::output::{self, Align, Table};
use crate::shared::statistic::Statistic;

pub const RISES: &str = "the functions that rose most";
pub const CHANGES: &str = "by function";

pub fn write(out: &mut dyn Write, comparison: &Comparison<'_>, view: &View) -> io::Result<()> {
    for (at, section) in comparison.sections.iter().enumerate() {
        let gap = if at == 0 { "" } else { "\n" };
        writeln!(
            out,
            "{gap}{}: {}",
            output::inert(&section.event.name),
            subject(comparison, section)
        )?;
        let (rows, rest) = shown(section, view.rows);
        if !rows.is_empty() {
            let mut table = Table::new(columns(comparison.old.kind, section));
            rows.into_iter()
                .for_each(|row| table.row(cells(comparison, row, section)));
            write!(out, "{table}")?;
        }
        writeln!(out, "{rest}")?;
        functions::changes(section, view).try_for_each(|it| write_functions(out, it, CHANGES))?;
    }
    if let Some(verdict) = verdict::of(comparison) {
        writeln!(out, "\n{verdict}")?;
    }
    functions::rises(comparison, view).try_for_each(|it| write_functions(out, it, RISES))
}

fn write_functions(out: &mut dyn Write, titled: Titled<'_>, subject: &str) -> io::Result<()> {
    let [label, event] = [titled.label, titled.event].map(output::inert);
    writeln!(out, "\n{label}, {event}: {subject}")?;
    titled.table.write_text(out)?;
    (titled.remark.iter()).try_for_each(|remark| writeln!(out, "{remark}"))
}

/// What a section's figures are.
pub fn subject(comparison: &Comparison<'_>, section: &Section) -> String {
    let has = |statistic| {
        section
            .rows
            .iter()
            .any(|row| row.statistic == Some(statistic))
    };
    let statistic = match (has(Statistic::Mean), has(Statistic::Min)) {
        (true, true) => "the mean, or else the least run",
        (true, false) => Statistic::Mean.words(),
        (false, _) => Statistic::Min.words(),
    };
    let figures = match comparison.old.kind {
        Kind::Profile => "self, by label".to_owned(),
        Kind::Results if !section.has_calls => statistic.to_owned(),
        Kind::Results if section.rows.iter().all(Row::has_calls) => {
            format!("{statistic}, per operation")
        }
        Kind::Results => format!("{statistic}, per operation where operations are given"),
    };
    let is_exempt = comparison.gate.has_limits() && !section.is_gated;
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
pub fn shown<'a>(section: &'a Section<'a>, top: usize) -> (Vec<&'a Row<'a>>, String) {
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
pub fn cells(comparison: &Comparison<'_>, row: &Row, section: &Section) -> Vec<String> {
    let unit = section.event.unit;
    let dash = || "-".to_owned();
    let value = |value: &Value| match value {
        Value::Exact(number) => number::quantity(number, unit),
        Value::AtLeast(number) => format!("≥{}", number::quantity(number, unit)),
        Value::Estimate(number) => format!("≈{}", number::quantity(number, unit)),
        Value::Missing => dash(),
    };
    let change = row.change.as_ref().map(|it| number::signed(it, unit));
    let percent = row.percent().as_ref().map(number::signed_percent);
    let [old_calls, new_calls] =
        [row.old_calls, row.new_calls].map(|calls| calls.map_or_else(dash, output::grouped));
    let presence = match row.presence {
        Presence::Both => None,
        Presence::New => Some("new"),
        Presence::Vanished => Some("vanished"),
    };
    let over = match row.limit.filter(|_| comparison.gate.only_limit().is_none()) {
        Some(limit) => format!("over the limit of {}", limit.size),
        None => "over the limit".to_owned(),
    };
    let outcome = match row.outcome {
        Some(Outcome::Exceeded) => Some(over.as_str()),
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
    let noise =
        (!row.noise.is_zero()).then(|| format!("noise ±{}", number::quantity(&row.noise, unit)));
    let remarks = [presence, outcome, noise.as_deref(), cpu_dependence(row)];
    cells.push(Vec::from_iter(remarks.into_iter().flatten()).join(", "));
    cells
}

/// Most changes touch some routine of libc, which is worth a mark only on another machine.
fn cpu_dependence(row: &Row) -> Option<&'static str> {
    let breakdown = row.breakdown.as_ref()?;
    breakdown.cpu_dependent_change()?;
    match breakdown.has_other_changes() {
        true => row.is_from_two_machines.then_some("partly CPU-dependent"),
        false => Some("CPU-dependent"),
    }
}
