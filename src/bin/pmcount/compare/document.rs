//! A comparison as a document.

use pmcount::__program::{counted, is_counted_only_in_regions, rounded};
use pmcount::{Event, Unit};

use super::change::{CONFIDENCE, MeanChange, Significance};
use super::comparison::{Candidate, CommandFigure, EventComparison};
use crate::shared::document::{Align, Document, Element, Passage, Table, Text};
use crate::shared::number::{self, Number};
use crate::shared::printer::Medium;
use crate::stat::{amount, label};

const COLUMNS: [(&str, Align); 6] = [
    ("event", Align::Left),
    ("old", Align::Right),
    ("new", Align::Right),
    ("change", Align::Right),
    ("interval", Align::Right),
    ("", Align::Left),
];
const FUNCTIONS: &str = ": the functions that changed most, between the means";

pub fn of(first: &Candidate, others: &[Candidate], notes: Vec<String>, medium: Medium) -> Document {
    let mut document = Document::default();
    for candidate in others {
        let [old, new] = [first, candidate].map(|it| it.summary.name());
        document.add(match medium {
            Medium::Markdown => Element::Heading(Text::from_to([old, new])),
            // A terminal has no room for two commands on a line.
            Medium::Terminal => {
                let lines = [("old: ", old), ("new: ", new)];
                let lines = lines.map(|(side, name)| Text::from(side).and(Text::code(name)));
                Passage::default().with_lines(lines).into()
            }
        });
        let mut table = Table::new(COLUMNS);
        (candidate.rows.iter()).for_each(|row| table.named_row(&label(row.event), cells(row)));
        document.add(table);
        for (event, functions) in candidate.functions(first) {
            document.add(functions.under(Text::code(event.to_string()).and(FUNCTIONS)));
        }
    }
    document.add(Text::from(method(first, others)));
    document.add(Element::Remarks("Notes", notes));
    document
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

fn cells(row: &EventComparison) -> impl Iterator<Item = Text> {
    let mean = |side: CommandFigure| {
        let mark = if side.is_estimate { "~" } else { "" };
        let shown = side
            .moments
            .map(|it| match is_small_count(row.event, it.mean) {
                true => rounded(it.mean),
                false => amount(row.event, it.rounded_mean),
            });
        shown.map_or("-".to_owned(), |shown| format!("{mark}{shown}"))
    };
    let change = row
        .change
        .map_or(["-", "-", "not counted"].map(Text::from), |change| {
            let size =
                (change.percent).map_or_else(|| signed(row.event, change.difference), percent);
            let size = match change.verdict {
                Significance::Higher | Significance::Lower => Text::strong(size),
                _ => size.into(),
            };
            [
                size,
                interval(row.event, change).into(),
                verdict(change.verdict).into(),
            ]
        });
    [row.old, row.new]
        .map(|side| mean(side).into())
        .into_iter()
        .chain(change)
}

fn interval(event: Event, change: MeanChange) -> String {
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

fn verdict(verdict: Significance) -> &'static str {
    match verdict {
        Significance::Higher => "higher",
        Significance::Lower => "lower",
        Significance::Same => "same",
        Significance::Noise => "noise",
        Significance::Unknown => "",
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
