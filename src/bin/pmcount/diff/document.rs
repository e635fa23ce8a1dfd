//! A comparison as a document.

use num_traits::{Signed, Zero};

use super::comparison::Comparison;
use super::input::{InputKind, Value};
use super::row::{Decision, Presence, Row, Section};
use super::view::View;
use super::{functions, source, verdict};
use crate::shared::annotation::Annotator;
use crate::shared::document::{Align, Document, Element, Passage, Table, Text};
use crate::shared::number::Number;
use crate::shared::printer::Medium;
use crate::shared::statistic::Statistic;
use crate::shared::{number, output};

/// Nearly every change moves the modelled cycles of all benchmarks by less than this.
const NOTABLE_PERCENT: u64 = 5;

/// The verdict goes where a reader looks first: at the top of a page, and at the bottom of a terminal.
/// It has no remarks yet, since reading the source can add warnings.
pub fn of(
    comparison: &Comparison<'_>,
    view: &View,
    medium: Medium,
    annotator: &Annotator,
) -> Document {
    let mut verdict = Vec::from_iter(verdict::of(comparison).map(|it| Text::strong(it).into()));
    let rises = functions::rises(comparison).map(|it| vec![it.into()]);
    verdict.extend(at_most(view.tables, rises));
    if comparison
        .failures()
        .any(|(_, row)| row.breakdown.is_some())
    {
        let name = |row: &Row<'_>| Text::code(&row.label);
        verdict.extend(source::worst_rise(comparison, annotator, name));
    }
    let mut document = Document::default();
    if medium == Medium::Markdown {
        let files = [comparison.old, comparison.new].map(|input| &*input.origin.file);
        document.add(Element::Heading(Text::from_to(files)));
        document.0.append(&mut verdict);
    }
    for section in &comparison.sections {
        document.add(changes(comparison, section, view.rows));
        let rows = section.rows.iter().filter(|_| view.by_function);
        let details = rows.map(|row| {
            let table = functions::changes(section, row, view.functions).map(Element::from);
            let lines = || source::changes(section, row, annotator, view.functions);
            Vec::from_iter(
                table
                    .into_iter()
                    .chain(view.has_lines.then(lines).flatten()),
            )
        });
        (document.0).extend(at_most(view.tables, details.filter(|it| !it.is_empty())));
    }
    document.0.append(&mut verdict);
    document
}

fn at_most(most: usize, mut tables: impl Iterator<Item = Vec<Element>>) -> Vec<Element> {
    let mut blocks = Vec::from_iter(tables.by_ref().take(most).flatten());
    if let more @ 1.. = tables.count() {
        blocks.push(Text::from(format!("The functions of {more} more are not shown.")).into());
    }
    blocks
}

/// The largest changes of one event and all that fail, and a sentence that accounts for the rest.
fn changes<'a>(comparison: &Comparison<'a>, section: &Section<'a>, top: usize) -> Passage {
    let changed = Vec::from_iter(section.rows.iter().filter(|row| !row.is_unchanged()));
    let mut table = Table::new(columns(comparison.old.kind, section.has_calls));
    for (at, row) in changed.iter().enumerate() {
        let is_small = |percent: Number| percent.abs() < number::whole(NOTABLE_PERCENT);
        let is_noise = section.is_secondary && row.percent().is_some_and(is_small);
        if (at < top && !is_noise) || row.outcome == Some(Decision::Exceeded) {
            table.named_row(
                &row.label,
                cells(comparison, row, section, section.has_calls),
            );
        }
    }
    let unchanged = section.rows.len() - changed.len();
    let mut rest = format!("{unchanged} of {} unchanged", section.rows.len());
    if let hidden @ 1.. = changed.len() - table.rows.len() {
        rest += &format!(", and {hidden} more not shown");
    }
    let caption = caption(comparison, section);
    let passage = match table.rows.is_empty() {
        true => caption.into(),
        false => table.under(caption),
    };
    passage.with_lines([rest + "."])
}

/// What a section's figures are.
pub fn caption(comparison: &Comparison<'_>, section: &Section) -> Text {
    let has = |statistic| {
        let mut rows = section
            .rows
            .iter()
            .filter(|row| row.statistic == Some(statistic));
        rows.any(|row| row.old != Value::Missing || row.new != Value::Missing)
    };
    let statistic = match (has(Statistic::Mean), has(Statistic::Min)) {
        (true, true) => "the mean, or else the least run",
        (true, false) => Statistic::Mean.words(),
        (false, _) => Statistic::Min.words(),
    };
    let figures = match comparison.old.kind {
        InputKind::Profile => "self, by label".to_owned(),
        InputKind::Results if !section.has_calls => statistic.to_owned(),
        InputKind::Results if section.rows.iter().all(Row::has_calls) => {
            format!("{statistic}, per operation")
        }
        InputKind::Results => format!("{statistic}, per operation where operations are given"),
    };
    let is_exempt = comparison.gate.has_limits() && !section.is_gated;
    let exemption = if is_exempt { " (not gated)" } else { "" };
    Text::code(&section.event.name).and(format!(": {figures}{exemption}"))
}

pub fn columns(kind: InputKind, has_calls: bool) -> Vec<(&'static str, Align)> {
    let (label, calls) = match kind {
        InputKind::Profile => ("label", "calls"),
        InputKind::Results => ("name", "operations"),
    };
    let right = |title| (title, Align::Right);
    let mut columns = vec![(label, Align::Left)];
    columns.extend(["old", "new", "change", "%"].map(right));
    columns.extend(has_calls.then(|| right(calls)));
    columns.push(("", Align::Left));
    columns
}

pub fn cells<'a>(
    comparison: &Comparison<'a>,
    row: &Row<'a>,
    section: &Section,
    has_calls: bool,
) -> Vec<String> {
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
    let over = match comparison.unusual_limit(row) {
        Some(limit) => format!("over the limit of {}", limit.size),
        None => "over the limit".to_owned(),
    };
    let outcome = match row.outcome {
        Some(Decision::Exceeded) => Some(over.as_str()),
        Some(Decision::Undecided) => Some("not checked"),
        Some(Decision::Passed) | None => None,
    };
    let mut cells = vec![
        value(&row.old),
        value(&row.new),
        change.unwrap_or_else(dash),
        percent.unwrap_or_else(dash),
    ];
    cells.extend(has_calls.then(|| {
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
