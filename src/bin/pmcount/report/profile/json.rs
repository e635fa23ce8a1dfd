//! A report as JSON. docs/formats.md lists the fields.

use std::borrow::Cow;
use std::cell::RefCell;

use pmcount::__program::Calls;
use pmcount::Unit;
use pmcount::profile::Amount;
use serde::{Serialize, Serializer};

use super::files::{Files, ProfileFile};
use super::gather::Report;
use super::rows::{PrintedRow, RowName, Rows};
use crate::shared::long_text::RepeatedTexts;
use crate::shared::output;

#[derive(Serialize)]
struct ProfileReportJson<'a> {
    cpu: &'a str,
    /// `None` with several files.
    process_id: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<&'a [ProfileFile]>,
    caveats: &'a [String],
    warnings: &'a [String],
    events: Vec<ProfileEventJson<'a>>,
    threads: Vec<ThreadJson<'a>>,
    #[serde(flatten)]
    calls: Calls,
    spans: RowList<'a>,
    spans_omitted: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows_omitted: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rows: Option<RowList<'a>>,
}

#[derive(Serialize)]
struct ProfileEventJson<'a> {
    name: &'a str,
    unit: &'a str,
    path: &'a str,
    corrected: bool,
    counted: u64,
}

#[derive(Serialize)]
struct ThreadJson<'a> {
    id: u32,
    name: Option<&'a str>,
    overhead: ByEvent<'a, u64>,
}

#[derive(Serialize)]
struct RowJson<'a> {
    #[serde(flatten)]
    subject: RowSubject<'a>,
    #[serde(flatten)]
    place: Option<TreePosition>,
    #[serde(flatten)]
    calls: Calls,
    #[serde(rename = "self")]
    own: ByEvent<'a, u64>,
    total: ByEvent<'a, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocked: Option<ByEvent<'a, u64>>,
    share: ByEvent<'a, Option<f64>>,
    lower_bounds: LowerBounds<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum RowSubject<'a> {
    File(usize),
    Thread(usize),
    Label(Cow<'a, str>),
    #[serde(rename = "argument")]
    Number(u64),
    #[serde(rename = "argument")]
    Text(Cow<'a, str>),
}

#[derive(Serialize)]
struct TreePosition {
    parent: Option<usize>,
    depth: usize,
}

#[derive(Serialize)]
struct LowerBounds<'a> {
    #[serde(rename = "self")]
    own: Vec<&'a str>,
    total: Vec<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocked: Option<Vec<&'a str>>,
}

/// An object with the events' names for keys, in the files' order.
struct ByEvent<'a, T>(&'a Files, Vec<T>);

impl<T: Serialize> Serialize for ByEvent<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let shown = (self.0.events.iter().zip(&self.1)).filter(|it| self.0.shows(it.0));
        serializer.collect_map(shown.map(|(event, value)| (event.name(), value)))
    }
}

/// Makes each row only as it is written. It is flat, as parsers refuse deep nesting.
struct RowList<'a> {
    files: &'a Files,
    report: &'a Report,
    rows: &'a Rows,
    lines: Vec<PrintedRow>,
    has_places: bool,
    repeats: RefCell<RepeatedTexts>,
}

impl Serialize for RowList<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.lines.iter().map(|line| self.row(line)))
    }
}

impl RowList<'_> {
    fn omitted(&self) -> usize {
        self.rows.len() - self.lines.len()
    }

    fn row(&self, line: &PrintedRow) -> RowJson<'_> {
        let (row, figures) = (self.rows.row(line.row), self.rows.figures(line.row));
        let (own, own_bounds) = self.split(figures.iter().map(|figures| figures.own));
        let (total, total_bounds) = self.split(figures.iter().map(|figures| figures.total));
        let blocked = (0..figures.len()).map(|event| self.rows.blocked(line.row, event));
        let (blocked, blocked_bounds) =
            self.rows.has_blocked().then(|| self.split(blocked)).unzip();
        let shares = figures
            .iter()
            .enumerate()
            .map(|(event, figures)| self.report.share(self.rows.weight, *figures, event));
        RowJson {
            subject: match &row.name {
                RowName::File(index) => RowSubject::File(*index),
                RowName::Thread(index) => RowSubject::Thread(*index),
                RowName::Label(text) => RowSubject::Label(self.repeats.borrow_mut().copy(text)),
                RowName::NumberArgument(number) => RowSubject::Number(*number),
                RowName::TextArgument(text) => {
                    RowSubject::Text(self.repeats.borrow_mut().copy(text))
                }
            },
            place: self.has_places.then_some(TreePosition {
                parent: line.parent,
                depth: line.depth,
            }),
            calls: self.rows.calls(line.row),
            own,
            total,
            blocked,
            share: ByEvent(self.files, shares.collect()),
            lower_bounds: LowerBounds {
                own: own_bounds,
                total: total_bounds,
                blocked: blocked_bounds,
            },
        }
    }

    /// The numbers, and the events whose number is only a lower bound.
    fn split(
        &self,
        figures: impl Iterator<Item = Amount> + Clone,
    ) -> (ByEvent<'_, u64>, Vec<&str>) {
        let events = self.files.events.iter().zip(figures.clone());
        let bounds = events
            .filter(|(event, figure)| self.files.shows(event) && figure.value().is_none())
            .map(|(event, _)| event.name());
        (
            ByEvent(self.files, figures.map(|figure| figure.counted()).collect()),
            bounds.collect(),
        )
    }
}

pub fn print(
    files: &Files,
    report: &Report,
    sort_event: usize,
    top: usize,
    by_file: bool,
) -> anyhow::Result<()> {
    let list = |rows, has_places| RowList {
        files,
        report,
        rows,
        lines: rows.lines(sort_event, top),
        has_places,
        repeats: RefCell::default(),
    };
    let spans = list(&report.labels, false);
    let rows = report.breakdown.as_ref().map(|rows| list(rows, true));
    let events = files
        .events
        .iter()
        .zip(&report.whole)
        .filter(|(event, _)| files.shows(event))
        .map(|(event, whole)| ProfileEventJson {
            name: event.name(),
            unit: if event.unit() == Unit::Nanoseconds {
                "nanoseconds"
            } else {
                "count"
            },
            path: event.path(),
            corrected: event.is_corrected(),
            counted: whole.counted(),
        });
    let threads = files.threads.iter().map(|thread| ThreadJson {
        id: thread.id(),
        name: thread.name(),
        overhead: ByEvent(files, thread.overhead().to_vec()),
    });
    let body = ProfileReportJson {
        cpu: &files.cpu,
        process_id: (files.list.first().filter(|_| files.list.len() == 1)).map(|it| it.process_id),
        files: (files.list.len() > 1 || by_file).then_some(&files.list),
        caveats: &files.caveats,
        warnings: &files.warnings,
        events: events.collect(),
        threads: threads.collect(),
        calls: report.calls,
        spans_omitted: spans.omitted(),
        spans,
        rows_omitted: rows.as_ref().map(RowList::omitted),
        rows,
    };
    output::print_json("pmcount-report", 1, &body)?;
    if let Some(rows) = body.rows {
        rows.repeats.borrow().print_note();
    }
    Ok(())
}
