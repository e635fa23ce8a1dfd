//! The results as tables.

use std::ffi::OsString;
use std::io::{self, Write};

use pmcount::__program::rounded;
use pmcount::Event;
use pmcount::bench::{Figure, Summary};

use crate::output::{self, Align, Table};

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
    command: &str,
) -> io::Result<()> {
    let (runs, titles): (&str, &[&str]) = match summary.runs() {
        1 => ("run", &["count"]),
        _ => ("runs", &["min", "median", "max", "cv"]),
    };
    let number = output::grouped(summary.runs());
    writeln!(out, "{number} {runs} of {}\n", output::inert(command))?;

    let figures = titles.iter().map(|&title| (title, Align::Right));
    let mut table = Table::new([("event", Align::Left)].into_iter().chain(figures));
    for (event, row) in events.zip(summary.events()) {
        let [min, median, max] = [row.min(), row.median(), row.max()].map(|figure| {
            let count = figure.and_then(Figure::as_u64);
            cell(
                count.map(|count| amount(event, count)),
                row.estimated_runs() > 0,
            )
        });
        let cv = cell(row.cv().map(percent), false);
        let name = event.given_name().unwrap_or(row.name());
        table.row(&[name.to_owned(), min, median, max, cv][..=titles.len()]);
    }
    write!(out, "{table}")?;

    if !summary.metrics().is_empty() {
        let mut table = Table::new([("metric", Align::Left), ("value", Align::Right)]);
        for metric in summary.metrics() {
            let shown = if metric.name().contains("miss-rate") {
                percent
            } else {
                rounded
            };
            table.row([
                metric.name(),
                &cell(metric.value().map(shown), metric.is_estimate()),
            ]);
        }
        write!(out, "\n{table}")?;
    }
    Ok(())
}

/// In the unit that sysfs gives the event, if it gives one.
fn amount(event: Event, count: u64) -> String {
    let number = match event.scale() {
        1.0 => output::quantity(count, event.unit()),
        scale => rounded(count as f64 * scale),
    };
    match event.scaled_unit() {
        Some(unit) => format!("{number} {unit}"),
        None => number,
    }
}

fn percent(share: f64) -> String {
    format!("{}%", rounded(share * 100.0))
}

fn cell(figure: Option<String>, is_estimate: bool) -> String {
    let mark = if is_estimate { "~" } else { "" };
    figure.map_or("-".to_owned(), |figure| format!("{mark}{figure}"))
}
