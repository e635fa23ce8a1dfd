//! The report of profiles as a document.

use pmcount::__program::counted;
use pmcount::Unit;
use pmcount::profile::Amount;

use super::files::Files;
use super::gather::Report;
use super::rows::{PrintedRow, RowName, Rows};
use crate::shared::document::{Align, Document, Passage, Table, Text};
use crate::shared::long_text::{LONG, start};
use crate::shared::output::{grouped, quantity};

/// Deeper rows give their depth as a number. Otherwise output would grow with the square of it.
const DEEPEST_INDENT: usize = 24;

pub fn of(files: &Files, report: &Report, sort_event: usize, top: usize) -> Document {
    let spans = counted(report.calls.calls, "span");
    let threads = counted(files.threads.len() as u64, "thread");
    let mut summary = Text::from(format!("{spans} on {threads}"));
    if files.list.len() > 1 {
        summary = summary.and(format!(" in {}", counted(files.list.len() as u64, "file")));
    }
    if !files.cpu.is_empty() {
        summary = summary.and(", recorded on ").and(Text::code(&*files.cpu));
    }
    let mut document = Document(vec![summary.into()]);
    if report.labels.len() == 0 {
        return document;
    }
    document.add(events_table(files, report));

    let rows = report.breakdown.as_ref().unwrap_or(&report.labels);
    let lines = rows.lines(sort_event, top);
    let rest = (lines.len() < rows.len()).then(|| {
        let rest = counted((rows.len() - lines.len()) as u64, "smaller row");
        format!("… and {rest}; --top {} shows all", rows.len())
    });
    document.add(Passage::from(rows_table(files, report, rows, &lines)).with_lines(rest));

    if report.whole.iter().any(|figure| figure.value().is_none()) {
        let lost = ("Lost", report.calls.lost, "during which a counter stopped");
        let open = "still open when the thread or the profile ended";
        let gaps = [lost, ("Unfinished", report.calls.unfinished, open)].into_iter();
        let gaps = (gaps.filter(|gap| gap.1 > 0))
            .map(|(kind, number, why)| format!("{kind}: {} of {spans}, {why}.", grouped(number)));
        let legend = "≥ marks a lower bound. Shares are of what was counted.";
        document.add(Passage::default().with_lines(gaps).with_lines([legend]));
    }
    document
}

fn events_table(files: &Files, report: &Report) -> Table {
    let mut table = Table::new([
        ("event", Align::Left),
        ("in spans", Align::Right),
        ("read with", Align::Left),
        ("profiler's cost", Align::Left),
    ]);
    for (index, event) in files
        .events
        .iter()
        .enumerate()
        .filter(|it| files.shows(it.1))
    {
        let overheads = files
            .threads
            .iter()
            .filter_map(|thread| thread.overhead().get(index));
        let cost = match overheads.min() {
            _ if event.is_corrected() => "taken off".to_owned(),
            Some(0) => "left in; an empty span counts 0".to_owned(),
            Some(least) => format!(
                "left in: at least {} a span",
                quantity(*least, event.unit())
            ),
            None => "left in".to_owned(),
        };
        let in_spans = figure(report.whole[index], event.unit());
        table.named_row(
            event.name(),
            [in_spans.into(), Text::code(event.path()), cost.into()],
        );
    }
    table
}

fn rows_table(files: &Files, report: &Report, rows: &Rows, lines: &[PrintedRow]) -> Table {
    // Columns of zeros would only be in the way.
    let all = report.calls;
    let is_shown = [true, all.hits > 0, all.lost > 0, all.unfinished > 0];
    let shown = || (0..is_shown.len()).filter(|at| is_shown[*at]);
    let mut titles = vec!["label"];
    titles.extend(shown().map(|at| ["calls", "hits", "lost", "unfinished"][at]));

    let (events, mut above) = (&files.events, vec![Text::default(); titles.len()]);
    let blocked = rows.has_blocked().then_some("blocked");
    for event in events.iter().filter(|it| files.shows(it)) {
        above.push(Text::code(event.name()));
        titles.extend(["self", "total", "share"].into_iter().chain(blocked));
        above.resize(titles.len(), Text::default());
    }
    let aligns = std::iter::once(Align::Left).chain(std::iter::repeat(Align::Right));
    let mut table = Table::new(titles.into_iter().zip(aligns));
    table.groups = above;

    for line in lines {
        let (row, calls) = (rows.row(line.row), rows.calls(line.row));
        let calls = [calls.calls, calls.hits, calls.lost, calls.unfinished];
        let mut cells = Vec::from_iter(shown().map(|at| grouped(calls[at])));
        for (index, (event, figures)) in events.iter().zip(rows.figures(line.row)).enumerate() {
            if !files.shows(event) {
                continue;
            }
            let share = report.share(rows.weight, *figures, index);
            cells.extend([
                figure(figures.own, event.unit()),
                figure(figures.total, event.unit()),
                share.map_or("-".to_owned(), |share| format!("{:.1}%", share * 100.0)),
            ]);
            cells.extend(blocked.map(|_| figure(rows.blocked(line.row, index), event.unit())));
        }
        table.named_row(&indented(line.depth, &name(files, &row.name)), cells);
    }
    table
}

fn name(files: &Files, name: &RowName) -> String {
    match name {
        RowName::File(index) => files.list[*index].path.clone(),
        RowName::Thread(index) => {
            let thread = &files.threads[*index];
            let name = thread
                .name()
                .map(|name| format!("{name}, "))
                .unwrap_or_default();
            format!("thread {index} ({name}id {})", thread.id())
        }
        RowName::Label(text) | RowName::TextArgument(text) => {
            start(text, LONG).unwrap_or(text).to_owned()
        }
        RowName::NumberArgument(number) => number.to_string(),
    }
}

fn indented(depth: usize, name: &str) -> String {
    let indent = "  ".repeat(depth.min(DEEPEST_INDENT));
    if depth > DEEPEST_INDENT {
        format!("{indent}[{depth}] {name}")
    } else {
        indent + name
    }
}

fn figure(figure: Amount, unit: Unit) -> String {
    let mark = if figure.value().is_none() { "≥" } else { "" };
    format!("{mark}{}", quantity(figure.counted(), unit))
}
