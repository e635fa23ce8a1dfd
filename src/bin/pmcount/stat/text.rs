//! The results as tables.

use std::ffi::OsString;
use std::io::{self, Write};

use pmcount::__program::{event_cells, metric_cell, rounded};
use pmcount::Event;
use pmcount::bench::{Figure, Summary};

use crate::shared::document::{Align, Table};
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

pub fn write(
    out: &mut dyn Write,
    summary: &Summary,
    events: impl Iterator<Item = Event>,
    heading: &str,
) -> io::Result<()> {
    let titles: &[&str] = match summary.runs() {
        1 => &["count"],
        _ => &["min", "median", "max", "cv"],
    };
    writeln!(out, "{}\n", output::inert(heading))?;

    let figures = titles.iter().map(|&title| (title, Align::Right));
    let mut table = Table::new([("event", Align::Left)].into_iter().chain(figures));
    for (event, row) in events.zip(summary.events()) {
        let [min, median, max, cv] = event_cells(row, |figure: Figure| {
            amount(event, figure.as_u64().unwrap_or_default())
        });
        table.row(&[label(event), min, median, max, cv][..=titles.len()]);
    }
    write!(out, "{table}")?;

    if !summary.metrics().is_empty() {
        let mut table = Table::new([("metric", Align::Left), ("value", Align::Right)]);
        for metric in summary.metrics() {
            table.row([metric.name(), &metric_cell(metric)]);
        }
        write!(out, "\n{table}")?;
    }
    Ok(())
}

pub fn label(event: Event) -> String {
    (event.given_name()).map_or_else(|| event.to_string(), str::to_owned)
}

/// In the unit that sysfs gives the event, if it gives one.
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
