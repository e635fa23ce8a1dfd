//! The noise tables as plain text.

use std::io::{self, Write};

use pmcount::Unit;

use super::alignment::{Boundary, Divergence, Observation};
use super::intervals::{Interval, Intervals, WIDEST_SINGLE};
use super::noise::{EventNoise, Noise};
use super::spread::LabelSpread;
use super::track::{Edge, Range, Thread};
use crate::shared::document::Align::{Left, Right};
use crate::shared::document::Table;
use crate::shared::output::{grouped, inert, quantity};

pub fn write(out: &mut dyn Write, noise: &Noise, top: usize) -> io::Result<()> {
    let runs = noise.runs.len();
    for (at, event) in noise.events.iter().enumerate() {
        let (gap, name) = (if at == 0 { "" } else { "\n" }, inert(&event.name));
        writeln!(
            out,
            "{gap}{name}: macro noise, each label's self over {runs} runs"
        )?;
        write_labels(out, event, runs, top)?;
        writeln!(
            out,
            "\n{name}: micro noise, each interval between two records"
        )?;
        write_intervals(out, &event.intervals, event.measured_in)?;
    }
    if !noise.divergences.is_empty() {
        writeln!(
            out,
            "\nWhere runs diverge from run 1 ({})",
            inert(&noise.runs[0])
        )?;
    }
    for divergence in noise.divergences.iter().take(top) {
        let (run, file) = (divergence.run, &noise.runs[divergence.run - 1]);
        writeln!(
            out,
            "{}",
            inert(&format!("run {run} ({file}), {}", difference(divergence)))
        )?;
    }
    write_rest(out, noise.divergences.len(), top)
}

fn write_rest(out: &mut dyn Write, all: usize, top: usize) -> io::Result<()> {
    match all.saturating_sub(top) {
        0 => Ok(()),
        rest => writeln!(out, "and {rest} more; raise --top to see them"),
    }
}

fn write_labels(
    out: &mut dyn Write,
    event: &EventNoise,
    runs: usize,
    top: usize,
) -> io::Result<()> {
    let mut table = Table::new([
        ("label", Left),
        ("midpoint", Right),
        ("spread", Right),
        ("%", Right),
        ("calls", Right),
        ("", Left),
    ]);
    for LabelSpread {
        label,
        calls,
        runs: counted,
        own,
    } in event.labels.iter().take(top)
    {
        let [midpoint, spread, percent] = match *own {
            Some(own) => [
                midpoint(own, event.measured_in),
                plus_minus(own.width(), event.measured_in),
                percent(own),
            ],
            None => ["-"; 3].map(str::to_owned),
        };
        let calls = calls.map_or("-".to_owned(), |calls| match calls.width() {
            0 => grouped(calls.min),
            _ => format!("{} to {}", grouped(calls.min), grouped(calls.max)),
        });
        let remark = if *counted < runs {
            format!("counted in {counted} of {runs} runs")
        } else {
            String::new()
        };
        table.row([label, &midpoint, &spread, &percent, &calls, &remark]);
    }
    write!(out, "{table}")?;
    write_rest(out, event.labels.len(), top)
}

fn write_intervals(out: &mut dyn Write, intervals: &Intervals, unit: Unit) -> io::Result<()> {
    let Intervals {
        compared, exact, ..
    } = *intervals;
    if compared == 0 {
        writeln!(out, "No interval was counted in all the runs.")?;
    } else {
        writeln!(
            out,
            "{} of {} intervals repeat exactly ({}).",
            grouped(exact),
            grouped(compared),
            share(exact, compared)
        )?;
    }
    let left_out: Vec<String> = [
        (intervals.outside_spans, "outside any span"),
        (intervals.lost, "lost or unfinished"),
        (intervals.unaligned, "after a divergence"),
    ]
    .into_iter()
    .filter(|(count, _)| *count > 0)
    .map(|(count, reason)| format!("{} {reason}", grouped(count)))
    .collect();
    if !left_out.is_empty() {
        writeln!(out, "Left out: {}.", left_out.join(", "))?;
    }
    if exact == compared {
        return Ok(());
    }
    let mut table = Table::new([("spread", Right), ("intervals", Right), ("share", Right)]);
    for bucket in &intervals.distribution {
        let bound = if bucket.width > WIDEST_SINGLE {
            "up to "
        } else {
            ""
        };
        table.row([
            format!("{bound}{}", plus_minus(bucket.width, unit)),
            grouped(bucket.intervals),
            share(bucket.intervals, compared),
        ]);
    }
    write!(out, "\n{table}")?;
    let mut table = Table::new([
        ("spread", Right),
        ("midpoint", Right),
        ("thread", Left),
        ("record", Right),
        ("noisiest intervals", Left),
    ]);
    for interval in &intervals.noisiest {
        table.row([
            plus_minus(interval.range.width(), unit),
            midpoint(interval.range, unit),
            thread(&interval.thread),
            grouped(interval.position as u64),
            place(interval),
        ]);
    }
    write!(out, "\n{table}")
}

/// `whole`, plus a half if `width` is odd and the half would show.
fn with_half(whole: u64, width: u64, unit: Unit) -> String {
    match (width % 2, unit) {
        (1, Unit::Count) => format!("{}.5", grouped(whole)),
        (1, Unit::Nanoseconds) if whole < 1000 => format!("{whole}.5 ns"),
        _ => quantity(whole, unit),
    }
}

fn midpoint(range: Range, unit: Unit) -> String {
    with_half(range.min.midpoint(range.max), range.width(), unit)
}

fn plus_minus(width: u64, unit: Unit) -> String {
    format!("±{}", with_half(width / 2, width, unit))
}

/// Half the range over its midpoint, to two digits however small it is.
fn percent(range: Range) -> String {
    if range.width() == 0 {
        return "±0%".to_owned();
    }
    let percent = 100.0 * range.width() as f64 / (range.min as f64 + range.max as f64);
    format!(
        "±{percent:.*}%",
        (1.0 - percent.log10().floor()).max(0.0) as usize
    )
}

/// Rounded down, so that 100% means all.
fn share(part: u64, all: u64) -> String {
    match part * 10_000 / all {
        0 if part > 0 => "<0.01%".to_owned(),
        hundredths => format!("{}.{:02}%", hundredths / 100, hundredths % 100),
    }
}

fn thread(Thread { index, name }: &Thread) -> String {
    name.as_ref()
        .map_or(format!("#{index}"), |name| format!("{name} #{index}"))
}

fn place(
    Interval {
        inside,
        after,
        before,
        ..
    }: &Interval,
) -> String {
    match (after, before) {
        (None, None) => format!("all of `{inside}`"),
        (Some(after), None) => format!("in `{inside}`, after `{after}`"),
        (None, Some(before)) => format!("in `{inside}`, before `{before}`"),
        (Some(after), Some(before)) => format!("in `{inside}`, between `{after}` and `{before}`"),
    }
}

fn difference(divergence: &Divergence) -> String {
    let action = |observation: &Observation| match &observation.record {
        Some(Boundary {
            kind: Edge::Begin,
            label,
        }) => format!("begins `{label}`"),
        Some(Boundary {
            kind: Edge::End,
            label,
        }) => format!("ends `{label}`"),
        Some(Boundary {
            kind: Edge::Unfinished,
            label,
        }) => format!("leaves `{label}` unfinished"),
        None => "has no more records".to_owned(),
    };
    match (&divergence.expected, &divergence.found) {
        (Some(expected), Some(found)) => format!(
            "thread {}, record {}{}: {}, where run 1 {}",
            thread(&found.thread),
            grouped(divergence.position as u64),
            divergence
                .inside
                .as_ref()
                .map_or(String::new(), |label| format!(", in `{label}`")),
            action(found),
            action(expected)
        ),
        (Some(only), None) => format!(
            "nothing matches run 1's thread {}, which {}",
            thread(&only.thread),
            action(only)
        ),
        (None, Some(only)) => format!(
            "thread {}: {}, and run 1 has no such thread",
            thread(&only.thread),
            action(only)
        ),
        (None, None) => String::new(),
    }
}
