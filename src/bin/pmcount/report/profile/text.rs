//! A report as tables.

use std::io::{self, Write};

use pmcount::__program::Calls;
use pmcount::Unit;
use pmcount::profile::Amount;

use super::files::Files;
use super::gather::Report;
use super::rows::{Line, Name, Rows};
use crate::shared::long_text::{LONG, start};
use crate::shared::output::{Align, Table, grouped, inert, quantity};

/// Deeper rows give their depth as a number. Otherwise output would grow with the square of it.
const DEEPEST_INDENT: usize = 24;

pub fn write(
    out: &mut dyn Write,
    files: &Files,
    report: &Report,
    sort_event: usize,
    top: usize,
) -> io::Result<()> {
    let Calls {
        calls,
        lost,
        unfinished,
        ..
    } = report.calls;
    write!(
        out,
        "{} on {}",
        number_of(calls, "span"),
        number_of(files.threads.len() as u64, "thread")
    )?;
    if files.list.len() > 1 {
        write!(out, " in {}", number_of(files.list.len() as u64, "file"))?;
    }
    match &*files.cpu {
        "" => writeln!(out)?,
        cpu => writeln!(out, ", recorded on {}", inert(cpu))?,
    }
    if report.labels.len() == 0 {
        return Ok(());
    }
    let rows = report.breakdown.as_ref().unwrap_or(&report.labels);
    let lines = rows.lines(sort_event, top);
    write!(
        out,
        "\n{}\n{}",
        events_table(files, report),
        rows_table(files, report, rows, &lines)
    )?;
    if lines.len() < rows.len() {
        let rest = number_of((rows.len() - lines.len()) as u64, "smaller row");
        writeln!(out, "… and {rest}; --top {} shows all", rows.len())?;
    }
    if report.whole.iter().any(|figure| figure.value().is_none()) {
        writeln!(out)?;
        if lost > 0 {
            writeln!(
                out,
                "Lost: {} of {}, during which a counter stopped.",
                grouped(lost),
                number_of(calls, "span")
            )?;
        }
        if unfinished > 0 {
            writeln!(
                out,
                "Unfinished: {} of {}, still open when the thread or the profile ended.",
                grouped(unfinished),
                number_of(calls, "span")
            )?;
        }
        writeln!(
            out,
            "≥ marks a lower bound. Shares are of what was counted."
        )?;
    }
    Ok(())
}

fn events_table(files: &Files, report: &Report) -> Table {
    let mut table = Table::new([
        ("event", Align::Left),
        ("in spans", Align::Right),
        ("read with", Align::Left),
        ("profiler's cost", Align::Left),
    ]);
    for (index, event) in files.events.iter().enumerate() {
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
        table.row([
            event.name(),
            &figure(report.whole[index], event.unit()),
            event.path(),
            &cost,
        ]);
    }
    table
}

fn rows_table(files: &Files, report: &Report, rows: &Rows, lines: &[Line]) -> Table {
    // Columns of zeros would only be in the way.
    let is_shown = [
        true,
        report.calls.hits > 0,
        report.calls.lost > 0,
        report.calls.unfinished > 0,
    ];
    let shown = |cells: [String; 4]| {
        cells
            .into_iter()
            .zip(is_shown)
            .filter_map(|(cell, is_shown)| is_shown.then_some(cell))
    };
    let events = &files.events;
    let mut titles = vec!["label".to_owned()];
    titles.extend(shown(
        ["calls", "hits", "lost", "unfinished"].map(str::to_owned),
    ));

    let mut above = vec![""; titles.len()];
    let blocked = rows.has_blocked().then_some("blocked");
    for event in events {
        above.push(event.name());
        titles.extend(
            ["self", "total", "share"]
                .into_iter()
                .chain(blocked)
                .map(str::to_owned),
        );
        above.resize(titles.len(), "");
    }
    let aligns = std::iter::once(Align::Left).chain(std::iter::repeat(Align::Right));
    let mut table = Table::new(above.into_iter().zip(aligns));
    table.row(titles);

    for line in lines {
        let (row, calls) = (rows.row(line.row), rows.calls(line.row));
        let mut cells = vec![indented(line.depth, &name(files, &row.name))];
        cells.extend(shown(
            [calls.calls, calls.hits, calls.lost, calls.unfinished].map(grouped),
        ));
        for (index, (event, figures)) in events.iter().zip(rows.figures(line.row)).enumerate() {
            let share = report.share(rows.weight, *figures, index);
            cells.extend([
                figure(figures.own, event.unit()),
                figure(figures.total, event.unit()),
                share.map_or("-".to_owned(), |share| format!("{:.1}%", share * 100.0)),
            ]);
            cells.extend(blocked.map(|_| figure(rows.blocked(line.row, index), event.unit())));
        }
        table.row(cells);
    }
    table
}

fn name(files: &Files, name: &Name) -> String {
    match name {
        Name::File(index) => files.list[*index].path.clone(),
        Name::Thread(index) => {
            let thread = &files.threads[*index];
            let name = thread
                .name()
                .map(|name| format!("{name}, "))
                .unwrap_or_default();
            format!("thread {index} ({name}id {})", thread.id())
        }
        Name::Label(text) | Name::TextArgument(text) => {
            start(text, LONG).unwrap_or(text).to_owned()
        }
        Name::NumberArgument(number) => number.to_string(),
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

fn number_of(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        grouped(count),
        if count == 1 { "" } else { "s" }
    )
}
