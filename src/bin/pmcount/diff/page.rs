//! A comparison as a page.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;

use pmcount::__program::counted;

use super::comparison::Comparison;
use super::document::{caption, cells, columns};
use super::input::{Input, InputKind};
use super::row::{Decision, Row, Section};
use super::{functions, source, verdict};
use crate::report::profile::stacks::{self, Tree};
use crate::shared::annotation::Annotator;
use crate::shared::document::{Element, Table, Text};
use crate::shared::function_table;
use crate::shared::page::{FUNCTIONS, Page, Screen, Tone};

/// The benchmarks' screens are in the order of their names.
pub fn of(comparison: &Comparison<'_>, annotator: &Annotator) -> anyhow::Result<Page> {
    let mut by_name = BTreeMap::<&str, Vec<_>>::new();
    if comparison.old.kind == InputKind::Results {
        for (section, row) in comparison.rows() {
            by_name.entry(&row.label).or_default().push((section, row));
        }
    }
    let positions: BTreeMap<&str, usize> = by_name.keys().copied().zip(0..).collect();
    let name = |row: &Row<'_>| match positions.get(&*row.label) {
        Some(position) => Text::link(&row.label, *position),
        None => Text::code(&row.label),
    };

    let mut overview = Screen::default();
    if let Some(lines) = source::worst_rise(comparison, annotator, name) {
        overview.add(lines);
    }
    // The page opens at the first event, which has to be one that failed.
    let mut sections = Vec::from_iter(&comparison.sections);
    sections.sort_by_key(|it| !it.rows.iter().any(needs_attention));
    for section in sections {
        let event = &section.event.name;
        let mut rows = Vec::from_iter(&section.rows);
        rows.sort_by_key(|row| !needs_attention(row));
        let mut table = Table::new(columns(comparison.old.kind, section.has_calls));
        for row in rows {
            let figures = marked(cells(comparison, row, section, section.has_calls), row);
            table.row([name(row)].into_iter().chain(figures));
        }
        overview.add_for(event, table.under(caption(comparison, section)));
        if let [Some(old), Some(new)] = [comparison.old, comparison.new].map(|it| tree(it, event)) {
            let stacks = stacks::of(Some(old), new, NonZeroUsize::MAX)?;
            overview.add_flame(event, stacks, |_| false, 1)?;
        }
    }
    let figures = comparison.rows().count();
    let screen = |(name, rows): (&&str, &Vec<_>)| {
        benchmark(comparison, Text::code(*name), rows, annotator, figures)
    };
    let benchmarks = by_name.iter().map(screen).collect::<Result<_, _>>()?;
    let warnings = [comparison.warnings.clone(), annotator.warnings()].concat();
    overview.add(Element::Remarks("Warnings", warnings));
    overview.add(Element::Remarks("Notes", comparison.notes.clone()));
    Ok(Page {
        title: Text::from_to([comparison.old, comparison.new].map(|it| &*it.origin.file)),
        verdict: verdict::of(comparison).unwrap_or_else(|| without_gate(comparison)),
        tone: tone(comparison.outcome()),
        overview,
        benchmarks,
    })
}

fn needs_attention(row: &Row<'_>) -> bool {
    row.outcome > Some(Decision::Passed)
}

/// The last cell has the row's remarks.
fn marked(mut cells: Vec<String>, row: &Row<'_>) -> Vec<Text> {
    let remarks = cells.pop_if(|_| needs_attention(row)).map(Text::strong);
    cells.into_iter().map(Text::from).chain(remarks).collect()
}

pub fn tone(outcome: Option<Decision>) -> Tone {
    match outcome {
        None => Tone::Plain,
        Some(Decision::Passed) => Tone::Passed,
        Some(Decision::Undecided) => Tone::Undecided,
        Some(Decision::Exceeded) => Tone::Failed,
    }
}

fn tree<'a>(input: &'a Input, event: &str) -> Option<Tree<'a>> {
    let position = input.origin.events.iter().position(|it| it.name == event);
    input.call_tree.as_ref().zip(position)
}

fn without_gate(comparison: &Comparison<'_>) -> String {
    let rows = || {
        comparison
            .rows()
            .filter(|(section, _)| !section.is_secondary)
    };
    let all = BTreeSet::from_iter(rows().map(|(_, row)| &row.label)).len() as u64;
    let changed = rows().filter(|(_, row)| !row.is_unchanged());
    format!(
        "{} of {} changed. No limit was given.",
        BTreeSet::from_iter(changed.map(|(_, row)| &row.label)).len(),
        counted(all, comparison.old.kind.noun())
    )
}

/// `rows` has the benchmark's row in each event. The page has so many `figures` in all.
pub fn benchmark<'a>(
    comparison: &Comparison<'a>,
    heading: Text,
    rows: &[(&Section<'a>, &Row<'a>)],
    annotator: &Annotator,
    figures: usize,
) -> anyhow::Result<Screen> {
    let mut screen = Screen::default();
    screen.add(Element::Heading(heading));
    let mut events = Table::new(columns(InputKind::Results, false));
    events.columns[0].0 = "event".into();
    for (section, row) in rows {
        events.named_row(
            &section.event.name,
            marked(cells(comparison, row, section, false), row),
        );
    }
    screen.add(events);
    for (section, row) in rows {
        let (sides, table) = match (&row.breakdown, &row.only_new) {
            (Some(breakdown), _) => {
                let [old, new] = &breakdown.sides;
                ((Some(old), new), functions::largest(breakdown, FUNCTIONS))
            }
            (None, Some(new)) => ((None, new), function_table::of_one(new, FUNCTIONS)),
            (None, None) => {
                if let Some((file, absence)) = row.unattributed {
                    let reason = Text::code(file).and(format!(" has no functions: {absence}."));
                    screen.add_for(&section.event.name, reason);
                }
                continue;
            }
        };
        screen.add_functions(&section.event.name, sides, table, annotator, figures)?;
    }
    Ok(screen)
}
