//! The tables of the functions that changed.

use num_traits::Zero;
use pmcount::bench::Summary;

use super::breakdown::{Breakdown, FunctionChange, Pair};
use super::comparison::Comparison;
use super::row::{Row, Section};
use crate::shared::attribution::Attributed;
use crate::shared::document::{Passage, Table, Text};
use crate::shared::function_table::FunctionTable;
use crate::shared::number;

/// For `--by-function`: at most so many of the functions that changed in a figure.
pub fn changes(section: &Section<'_>, row: &Row<'_>, most: usize) -> Option<Passage> {
    let breakdown = row.breakdown.as_ref().filter(|it| !it.changed.is_empty())?;
    let listed = Vec::from_iter(breakdown.changed.iter().take(most));
    let (table, subject) = (table(breakdown, &listed), "by function".into());
    Some(captioned(table, &listed, section, row, subject))
}

/// The functions that changed most, and then the largest of the others.
pub fn largest(breakdown: &Breakdown<'_>, most: usize) -> Table {
    let unchanged = breakdown.unchanged(most.saturating_sub(breakdown.changed.len()));
    let listed = breakdown.changed.iter().take(most).chain(&unchanged);
    table(breakdown, &Vec::from_iter(listed))
}

/// The start of a caption, which names a figure.
pub fn subject_of(name: Text, section: &Section<'_>) -> Text {
    name.and(", ")
        .and(Text::code(&section.event.name))
        .and(": ")
}

/// A table of the functions that rose most, for each figure that is over its limit.
pub fn rises(comparison: &Comparison<'_>) -> impl Iterator<Item = Passage> {
    comparison.failures().filter_map(|(section, row)| {
        let breakdown = row.breakdown.as_ref()?;
        let mut listed = breakdown.rises();
        let mut subject = Text::from("the functions that rose most");
        if let Some(own) = breakdown.own_rise().filter(|it| it.name != listed[0].name) {
            subject = subject
                .and(", which in your own code is ")
                .and(Text::code(own.name));
            if listed.iter().all(|it| it.name != own.name) {
                listed.push(own);
            }
        }
        listed.extend(breakdown.large_falls());
        let table = table(breakdown, &listed);
        Some(captioned(table, &listed, section, row, subject))
    })
}

/// The functions that changed most between two results, in the event at a position of both.
pub fn largest_changes(results: [&Summary; 2], at: usize, top: usize) -> Option<Table> {
    let [old, new] = results.map(|it| Attributed::of(it, &it.events()[at]).ok());
    let breakdown = Breakdown::of(old?, new?);
    let listed = Vec::from_iter(breakdown.changed.iter().take(top));
    (!listed.is_empty()).then(|| table(&breakdown, &listed))
}

fn captioned(
    table: Table,
    listed: &[&FunctionChange<'_>],
    section: &Section<'_>,
    row: &Row<'_>,
    subject: Text,
) -> Passage {
    let is_listed =
        |function: &FunctionChange<'_>| listed.iter().any(|it| it.name == function.name);
    let moves = (row.breakdown.iter().flat_map(Breakdown::moves)).filter(|[_, to]| is_listed(to));
    let moves = moves.map(|[from, to]| {
        let amount = number::quantity(&(-&from.count.change).min(to.count.change.clone()), None);
        let start = Text::from(format!("{amount} seems only to have moved, from "));
        start
            .and(Text::code(from.name))
            .and(" to ")
            .and(Text::code(to.name))
            .and(".")
    });
    let breakdown = row.breakdown.as_ref().filter(|_| row.is_from_two_machines);
    let remark = breakdown
        .and_then(Breakdown::cpu_dependent_change)
        .map(|change| {
            let change = number::signed(&change, None);
            format!(
                "The machines differ, and {change} of the change is in CPU-dependent functions."
            )
        });
    let cost = row.breakdown.as_ref().and_then(Breakdown::risen_cost);
    let cost = cost.map(|(cost, Pair { old, new, .. })| {
        let [old, new] = [old, new].map(|it| number::quantity(&it, None));
        format!("The cost that rose most is {cost}, from {old} to {new} cycles.")
    });
    table
        .under(subject_of(Text::code(&row.label), section).and(subject))
        .with_lines(cost)
        .with_lines(moves)
        .with_lines(remark)
}

/// Below each function stand the inlined functions that hold most of its change.
fn table<'a>(breakdown: &Breakdown<'a>, listed: &[&FunctionChange<'a>]) -> Table {
    let mut table = FunctionTable::new(&["old", "new", "change", "%"], breakdown.has_calls());
    for function in listed {
        let mut cells = figures(&function.count);
        cells.extend(breakdown.call_totals(function).iter().flatten().map(both));
        table.function(cells, function.name, function.is_cpu_dependent());
        for (name, part) in breakdown.inlined(function) {
            table.part(figures(&part), format!("inlined {name}"));
        }
    }
    let (others, rest) = breakdown.others(listed);
    table.finish(others, figures(&rest), figures(&breakdown.total()))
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
