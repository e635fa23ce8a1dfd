//! A [`Summary`] as aligned text.

use std::fmt;

use super::{EventSummary, Figure, MetricSummary, Summary};
use crate::event::Unit;
use crate::text::{Escaped, Grouped, counted, rounded};

/// Wider cells are not lined up with the rest, so that one long name cannot stretch every row.
const MAX_WIDTH: usize = 80;

/// A heading, a row for each event and metric, and then the notes.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", Escaped(&self.name), counted(self.runs, "run"))?;
        if let Some(operations) = self.operations() {
            write!(f, " of {}, per operation", counted(operations, "operation"))?;
        }
        let mut rows = vec![["event", "min", "median", "max", "cv"].map(str::to_owned)];
        rows.extend(self.events.iter().map(|event| self.event_row(event)));
        write_aligned(f, &rows)?;

        if !self.metrics.is_empty() {
            let mut rows = vec![["metric", "value"].map(str::to_owned)];
            rows.extend(self.metrics.iter().map(metric_row));
            write_aligned(f, &rows)?;
        }
        self.shortfalls()
            .chain(self.failure())
            .try_for_each(|shortfall| write!(f, "\n  {shortfall}"))?;
        self.notes
            .iter()
            .try_for_each(|note| write!(f, "\n  note: {}", Escaped(note)))
    }
}

impl Summary {
    /// A sentence for each event or metric whose figures are missing or estimated.
    pub(super) fn shortfalls(&self) -> impl Iterator<Item = String> {
        let of_events = self.events.iter().flat_map(|event| {
            let shortfalls = event.shortfalls(self.runs);
            shortfalls.map(|shortfall| format!("{}: {shortfall}", Escaped(&event.name)))
        });
        let of_metrics = self.metrics.iter().filter_map(|metric| {
            let reason = Escaped(metric.missing()?);
            Some(format!("{}: no value: {reason}", Escaped(&metric.name)))
        });
        of_events.chain(of_metrics)
    }

    fn event_row(&self, event: &EventSummary) -> [String; 5] {
        let label = match event.unit() {
            Some(Unit::Count) => Escaped(&event.name).to_string(),
            _ => format!("{} ({})", Escaped(&event.name), Escaped(&event.unit)),
        };
        let shown = |figure: Figure| {
            let operations = self.operations().unwrap_or(1);
            match figure
                .as_u64()
                .filter(|whole| whole.is_multiple_of(operations))
            {
                Some(whole) => Grouped(whole / operations).to_string(),
                None => rounded(self.per_operation(figure)),
            }
        };
        let [min, median, max] = [event.min(), event.median(), event.max()]
            .map(|figure| cell(figure.map(shown), event.estimated_runs > 0));
        [
            label,
            min,
            median,
            max,
            cell(event.cv().map(percent), false),
        ]
    }
}

fn metric_row(metric: &MetricSummary) -> [String; 2] {
    let shown = if metric.name.contains("miss-rate") {
        percent
    } else {
        rounded
    };
    [
        Escaped(&metric.name).to_string(),
        cell(metric.value().map(shown), metric.is_estimate),
    ]
}

fn percent(share: f64) -> String {
    format!("{}%", rounded(share * 100.0))
}

fn cell(text: Option<String>, is_estimate: bool) -> String {
    match text {
        None => "-".to_owned(),
        Some(text) if is_estimate => format!("~{text}"),
        Some(text) => text,
    }
}

/// Starts a line for each row, with the first column to the left and the others to the right.
fn write_aligned<const N: usize>(f: &mut fmt::Formatter<'_>, rows: &[[String; N]]) -> fmt::Result {
    let widths: [usize; N] = std::array::from_fn(|column| {
        let lengths = rows.iter().map(|row| row[column].chars().count());
        lengths
            .filter(|&length| length <= MAX_WIDTH)
            .max()
            .unwrap_or(0)
    });
    for row in rows {
        write!(f, "\n  {:1$}", row[0], widths[0])?;
        for (text, width) in row.iter().zip(widths).skip(1) {
            write!(f, "  {text:>width$}")?;
        }
    }
    Ok(())
}
