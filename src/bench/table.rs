//! A [`Summary`] as aligned text.

use std::fmt;

use super::event_summary::EventSummary;
use super::figure::Figure;
use super::metric::MetricSummary;
use super::summary::Summary;
use crate::event::Unit;
use crate::text::{Align, Escaped, Grouped, aligned, counted, rounded};

/// Wider cells are not lined up with the rest, so that one long name cannot stretch every row.
const MAX_WIDTH: usize = 80;

/// A heading, a row for each event and metric, and then the notes.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}",
            Escaped(&self.full_name()),
            counted(self.runs, "run")
        )?;
        if let Some(operations) = self.operations() {
            write!(f, " of {}, per operation", counted(operations, "operation"))?;
        }
        let mut rows = vec![["event", "mean", "min", "median", "max", "cv"].map(str::to_owned)];
        rows.extend(self.events.iter().map(|event| self.event_row(event)));
        match self.events.iter().any(|event| event.mean.is_some()) {
            true => write_aligned(f, &rows)?,
            false => write_aligned(f, &Vec::from_iter(rows.into_iter().map(without_mean)))?,
        }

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
    pub(crate) fn shortfalls(&self) -> impl Iterator<Item = String> {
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

    fn event_row(&self, event: &EventSummary) -> [String; 6] {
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
        let [min, median, max, cv] = event_cells(event, shown);
        let mean = cell(event.mean().map(shown), false);
        [label, mean, min, median, max, cv]
    }
}

fn without_mean([label, _, min, median, max, cv]: [String; 6]) -> [String; 5] {
    [label, min, median, max, cv]
}

fn metric_row(metric: &MetricSummary) -> [String; 2] {
    [Escaped(&metric.name).to_string(), metric_cell(metric)]
}

/// A metric's value, as a table shows it.
pub fn metric_cell(metric: &MetricSummary) -> String {
    let shown = if metric.is_percentage() {
        percent
    } else {
        rounded
    };
    cell(metric.value().map(shown), metric.is_estimate)
}

/// An event's minimum, median, maximum and variation, as a table shows them.
pub fn event_cells(event: &EventSummary, shown: impl Fn(Figure) -> String) -> [String; 4] {
    let [min, median, max] = [event.min(), event.median(), event.max()]
        .map(|figure| cell(figure.map(&shown), event.estimated_runs > 0));
    [min, median, max, cell(event.cv().map(percent), false)]
}

fn percent(share: f64) -> String {
    format!("{}%", rounded(share * 100.0))
}

fn cell(text: Option<String>, is_estimate: bool) -> String {
    let mark = if is_estimate { "~" } else { "" };
    text.map_or("-".to_owned(), |text| format!("{mark}{text}"))
}

/// Starts a line for each row, with the first column to the left and the others to the right.
fn write_aligned<const N: usize>(f: &mut fmt::Formatter<'_>, rows: &[[String; N]]) -> fmt::Result {
    let mut aligns = [Align::Right; N];
    aligns[0] = Align::Left;
    aligned(rows, &aligns, |cell| cell.chars().count(), MAX_WIDTH)
        .try_for_each(|line| write!(f, "\n  {line}"))
}
