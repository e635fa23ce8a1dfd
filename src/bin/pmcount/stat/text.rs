//! The results as tables.

use std::ffi::OsString;

use pmcount::__program::{event_cells, rounded};
use pmcount::Event;
use pmcount::bench::{Figure, Summary};

use crate::shared::document::{Align, Document, Table, Text, metrics};
use crate::shared::output;

/// The words as a shell would take them.
pub fn command_line(words: &[OsString]) -> String {
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_./:=,+@%".contains(letter);
    let quoted = words.iter().map(|word| match word.to_string_lossy() {
        word if !word.is_empty() && word.chars().all(is_plain) => word.into_owned(),
        word => format!("'{}'", word.replace('\'', r"'\''")),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

pub fn document(summary: &Summary, events: impl Iterator<Item = Event>, heading: &str) -> Document {
    let titles: &[&str] = match summary.runs() {
        1 => &["count"],
        _ => &["min", "median", "max", "cv"],
    };
    let mut document = Document(vec![Text::code(heading).into()]);

    let figures = titles.iter().map(|&title| (title, Align::Right));
    let mut table = Table::new([("event", Align::Left)].into_iter().chain(figures));
    for (event, row) in events.zip(summary.events()) {
        let [min, median, max, cv] = event_cells(row, |figure: Figure| {
            amount(event, figure.as_u64().unwrap_or_default())
        });
        table.row(&[label(event), min, median, max, cv][..=titles.len()]);
    }
    document.add(table);

    document.0.extend(metrics(summary).map(Into::into));
    document
}

pub fn label(event: Event) -> String {
    (event.given_name()).map_or_else(|| event.to_string(), str::to_owned)
}

/// Formats a count, in the unit that sysfs gives the event, if it gives one.
pub fn amount(event: Event, count: u64) -> String {
    let number = match event.scale() {
        1.0 => output::quantity(count, event.unit()),
        scale => rounded(count as f64 * scale),
    };
    match event.scaled_unit() {
        Some(unit) => format!("{number} {unit}"),
        None => number,
    }
}
