//! The tables of functions that text and Markdown show.

use num_traits::Zero;
use pmcount::bench::Summary;

use super::breakdown::{Breakdown, FunctionChange, Pair};
use super::comparison::Comparison;
use super::row::{Outcome, Row, Section};
use super::view::View;
use crate::shared::attribution::Attribution;
use crate::shared::function_table::{FunctionTable, Subject};
use crate::shared::number;

pub struct Titled<'a> {
    pub label: &'a str,
    pub event: &'a str,
    pub table: FunctionTable<'a>,
    /// A sentence for below the table.
    pub remark: Option<String>,
}

/// With `--by-function`, a table for each of a section's results in which a function changed.
pub fn changes<'a>(section: &'a Section<'_>, view: &View) -> impl Iterator<Item = Titled<'a>> {
    let rows = section.rows.iter().filter(|_| view.by_function);
    rows.filter_map(|row| {
        let breakdown = row.breakdown.as_ref().filter(|it| !it.changed.is_empty())?;
        let listed = Vec::from_iter(breakdown.changed.iter().take(view.functions));
        Some(titled(section, row, table(breakdown, &listed, lines(view))))
    })
}

/// A table of the functions that rose most, for each figure that is over its limit.
pub fn rises<'a>(comparison: &'a Comparison<'_>, view: &View) -> impl Iterator<Item = Titled<'a>> {
    let failures = (comparison.rows()).filter(|(_, row)| row.outcome == Some(Outcome::Exceeded));
    failures.filter_map(|(section, row)| {
        let breakdown = row.breakdown.as_ref()?;
        Some(titled(
            section,
            row,
            table(breakdown, &breakdown.rises(), lines(view)),
        ))
    })
}

/// The functions that changed most between two results, in the event at a position of both.
pub fn largest_changes(results: [&Summary; 2], at: usize, top: usize) -> Option<FunctionTable<'_>> {
    let [old, new] = results.map(|it| Attribution::of(it, &it.events()[at]).ok());
    let breakdown = Breakdown::of(old?, new?);
    let listed = Vec::from_iter(breakdown.changed.iter().take(top));
    (!listed.is_empty()).then(|| table(&breakdown, &listed, None))
}

/// How many lines of each function are shown, if any.
fn lines(view: &View) -> Option<usize> {
    view.has_lines.then_some(view.functions)
}

fn titled<'a>(section: &'a Section<'_>, row: &'a Row<'_>, table: FunctionTable<'a>) -> Titled<'a> {
    let dependent = row
        .breakdown
        .as_ref()
        .and_then(Breakdown::cpu_dependent_change);
    let remark = dependent
        .filter(|_| row.is_from_two_machines)
        .map(|change| {
            format!(
                "The machines differ, and {} of the change is in CPU-dependent functions.",
                number::signed(&change, None)
            )
        });
    Titled {
        label: &row.label,
        event: &section.event.name,
        table,
        remark,
    }
}

fn table<'a>(
    breakdown: &Breakdown<'a>,
    listed: &[&FunctionChange<'a>],
    lines: Option<usize>,
) -> FunctionTable<'a> {
    let mut titles = vec!["old", "new", "change", "%"];
    if breakdown.has_calls() {
        titles.extend(["calls", "inclusive"]);
    }
    let mut table = FunctionTable::new(titles);
    for function in listed {
        let mut cells = figures(&function.count);
        cells.extend(breakdown.call_totals(function).iter().flatten().map(both));
        let subject = Subject::Function {
            name: function.name,
            is_cpu_dependent: function.is_cpu_dependent(),
        };
        table.row(cells, subject);
        if let Some(top) = lines {
            add_lines(&mut table, breakdown, function, top);
        } else {
            for (name, part) in breakdown.inlined(function) {
                table.row(figures(&part), Subject::Part(format!("inlined {name}")));
            }
        }
    }
    let total = breakdown.total();
    if let others @ 1.. = breakdown.functions - listed.len() {
        let rest = total.less(listed.iter().map(|it| &it.count));
        table.row(figures(&rest), Subject::Others(others));
    }
    table.row(figures(&total), Subject::Total);
    table
}

fn add_lines<'a>(
    table: &mut FunctionTable<'a>,
    breakdown: &Breakdown<'a>,
    function: &FunctionChange<'a>,
    top: usize,
) {
    let lines = breakdown.lines(function);
    let changed = lines.partition_point(|(_, line)| !line.change.is_zero());
    let (listed, others) = lines.split_at(changed.min(top));
    for (place, line) in listed {
        table.row(figures(line), Subject::Part(place.to_string()));
    }
    if !listed.is_empty() && !others.is_empty() {
        let rest = function.count.less(listed.iter().map(|(_, line)| line));
        table.row(figures(&rest), Subject::OtherLines(others.len()));
    }
}

fn figures(pair: &Pair) -> Vec<String> {
    vec![
        number::quantity(&pair.old, None),
        number::quantity(&pair.new, None),
        number::signed(&pair.change, None),
        (pair.percent().as_ref()).map_or_else(|| "-".to_owned(), number::signed_percent),
    ]
}

fn both(pair: &Pair) -> String {
    let [old, new] = [&pair.old, &pair.new].map(|it| number::quantity(it, None));
    match pair.change.is_zero() {
        true => new,
        false => format!("{old} → {new}"),
    }
}
