//! A comparison as text or as Markdown.

use std::io::{self, Write};

use pmcount::__program::{counted, is_counted_only_in_regions, rounded};
use pmcount::{Event, Unit};

use super::change::{CONFIDENCE, Change, Verdict};
use super::comparison::{Candidate, Row, Side};
use crate::shared::markdown::{self, code};
use crate::shared::number::{self, Number};
use crate::shared::output::{Align, Table, inert};
use crate::stat::{amount, label};

const COLUMNS: [(&str, Align); 6] = [
    ("event", Align::Left),
    ("old", Align::Right),
    ("new", Align::Right),
    ("change", Align::Right),
    ("interval", Align::Right),
    ("", Align::Left),
];
const FUNCTIONS: &str = "the functions that changed most, between the means";

pub fn write_text(out: &mut dyn Write, first: &Candidate, others: &[Candidate]) -> io::Result<()> {
    for candidate in others {
        let [old, new] = [first, candidate].map(|it| inert(it.summary.name()));
        let mut table = Table::new(COLUMNS);
        candidate.rows.iter().for_each(|row| table.row(cells(row)));
        writeln!(out, "old: {old}\nnew: {new}\n\n{table}")?;
        for (event, functions) in candidate.functions(first) {
            writeln!(out, "{event}: {FUNCTIONS}")?;
            functions.write_text(out)?;
            writeln!(out)?;
        }
    }
    writeln!(out, "{}", method(first, others))
}

pub fn write_markdown(
    out: &mut dyn Write,
    first: &Candidate,
    others: &[Candidate],
    notes: &[String],
) -> io::Result<()> {
    for candidate in others {
        let [old, new] = [first, candidate].map(|it| code(it.summary.name()));
        writeln!(out, "### From {old} to {new}\n")?;
        let rows = candidate.rows.iter().map(|row| {
            let mut cells = cells(row);
            cells[0] = code(&cells[0]);
            if (row.change).is_some_and(|it| matches!(it.verdict, Verdict::Higher | Verdict::Lower))
            {
                cells[3] = format!("**{}**", cells[3]);
            }
            cells
        });
        markdown::table(out, COLUMNS, rows)?;
        writeln!(out)?;
        for (event, functions) in candidate.functions(first) {
            writeln!(out, "{}: {FUNCTIONS}\n", code(&event.to_string()))?;
            functions.write_markdown(out)?;
            writeln!(out)?;
        }
    }
    writeln!(out, "{}", method(first, others))?;
    markdown::remarks(out, "Notes", notes)
}

fn method(first: &Candidate, others: &[Candidate]) -> String {
    let runs = || others.iter().chain([first]).map(|it| it.summary.runs());
    let (fewest, most) = (runs().min().unwrap_or(0), runs().max().unwrap_or(0));
    if most == 1 {
        return "One run each, which says nothing about noise.".to_owned();
    }
    let range = if fewest < most {
        format!("{fewest} or ")
    } else {
        String::new()
    };
    format!(
        "Means of {range}{} each, made in turn. The intervals hold together with {:.0}% confidence.",
        counted(most, "run"),
        CONFIDENCE * 100.0
    )
}

fn cells(row: &Row) -> Vec<String> {
    let mean = |side: Side| {
        let mark = if side.is_estimate { "~" } else { "" };
        let shown = side
            .moments
            .map(|it| match is_small_count(row.event, it.mean) {
                true => rounded(it.mean),
                false => amount(row.event, it.rounded_mean),
            });
        shown.map_or("-".to_owned(), |shown| format!("{mark}{shown}"))
    };
    let mut cells = vec![label(row.event), mean(row.old), mean(row.new)];
    cells.extend(match row.change {
        Some(change) => [
            (change.percent).map_or_else(|| signed(row.event, change.difference), percent),
            interval(row.event, change),
            verdict(change.verdict).to_owned(),
        ],
        None => ["-", "-", "not counted"].map(str::to_owned),
    });
    cells
}

fn interval(event: Event, change: Change) -> String {
    let difference = signed(event, change.difference);
    match (change.margin, change.percent_interval) {
        (None, _) => "-".to_owned(),
        (Some(0.0), _) if is_counted_only_in_regions(event) => format!("exactly {difference}"),
        (Some(0.0), _) => format!("always {difference}"),
        (Some(_), Some([low, high])) => format!("{} to {}", percent(low), percent(high)),
        (Some(margin), None) => {
            let [low, high] = [-margin, margin].map(|it| signed(event, change.difference + it));
            format!("{low} to {high}")
        }
    }
}

fn verdict(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Higher => "higher",
        Verdict::Lower => "lower",
        Verdict::Same => "same",
        Verdict::Noise => "noise",
        Verdict::Unknown => "",
    }
}

/// Whether the fraction of a mean is worth showing.
fn is_small_count(event: Event, size: f64) -> bool {
    size < 100.0
        && event.unit() == Unit::Count
        && event.scaled_unit().is_none()
        && event.scale() == 1.0
}

fn signed(event: Event, value: f64) -> String {
    let sign = match value {
        0.0 => "",
        ..0.0 => "-",
        _ => "+",
    };
    match is_small_count(event, value.abs()) {
        true => format!("{sign}{}", rounded(value.abs())),
        false => format!("{sign}{}", amount(event, value.abs().round() as u64)),
    }
}

fn percent(percent: f64) -> String {
    (Number::from_float(percent).as_ref()).map_or("-".to_owned(), number::signed_percent)
}
