//! The result, which is printed as JSON or as a document.

use pmcount::Unit;
use serde::Serialize;

use super::alignment::{Divergence, NamedEdge, ThreadAtDivergence};
use super::intervals::{IntervalNoise, NoisyInterval, WIDEST_SINGLE};
use super::spread::LabelSpread;
use super::track::{NamedThread, Range, RecordEdge};
use crate::shared::document::Align::{Left, Right};
use crate::shared::document::{Document, Passage, Table, Text};
use crate::shared::output::{grouped, quantity};

/// docs/formats.md specifies its JSON.
#[derive(Serialize)]
pub struct Noise {
    pub runs: Vec<String>,
    pub events: Vec<EventNoise>,
    pub divergences: Vec<Divergence>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct EventNoise {
    pub name: String,
    pub unit: String,
    #[serde(skip)]
    pub measured_in: Unit,
    pub labels: Vec<LabelSpread>,
    pub intervals: IntervalNoise,
}

pub fn document(noise: &Noise, top: usize) -> Document {
    let (mut document, runs) = (Document::default(), noise.runs.len());
    for event in &noise.events {
        let (intervals, name) = (&event.intervals, || Text::code(&event.name));
        let caption = name().and(format!(": macro noise, each label's self over {runs} runs"));
        let labels = labels(event, runs, top).under(caption);
        document.add(labels.with_lines(rest(event.labels.len(), top)));
        let caption = name().and(": micro noise, each interval between two records");
        document.add(Passage::from(caption).with_lines(summary(intervals)));
        if intervals.exact < intervals.compared {
            document.add(distribution(intervals, event.measured_in));
            document.add(noisiest(intervals, event.measured_in));
        }
    }
    if !noise.divergences.is_empty() {
        let caption = Text::from(format!("Where runs diverge from run 1 ({})", noise.runs[0]));
        let lines = noise.divergences.iter().take(top).map(|it| {
            format!(
                "run {} ({}), {}",
                it.run,
                noise.runs[it.run - 1],
                difference(it)
            )
        });
        let lines = lines.chain(rest(noise.divergences.len(), top));
        document.add(Passage::from(caption).with_lines(lines));
    }
    document
}

fn rest(all: usize, top: usize) -> Option<String> {
    (all > top).then(|| format!("and {} more; raise --top to see them", all - top))
}

fn labels(event: &EventNoise, runs: usize, top: usize) -> Table {
    let mut table = Table::new([
        ("label", Left),
        ("midpoint", Right),
        ("spread", Right),
        ("%", Right),
        ("calls", Right),
        ("", Left),
    ]);
    for row in event.labels.iter().take(top) {
        let [midpoint, spread, percent] = match row.own {
            Some(own) => [
                midpoint(own, event.measured_in),
                plus_minus(own.width(), event.measured_in),
                percent(own),
            ],
            None => ["-"; 3].map(str::to_owned),
        };
        let calls = row
            .calls
            .map_or("-".to_owned(), |calls| match calls.width() {
                0 => grouped(calls.min),
                _ => format!("{} to {}", grouped(calls.min), grouped(calls.max)),
            });
        let remark = if row.runs < runs {
            format!("counted in {} of {runs} runs", row.runs)
        } else {
            String::new()
        };
        table.named_row(&row.label, [midpoint, spread, percent, calls, remark]);
    }
    table
}

/// How many intervals repeat, and how many were left out.
fn summary(intervals: &IntervalNoise) -> impl Iterator<Item = String> {
    let (compared, exact) = (intervals.compared, intervals.exact);
    let repeats = match compared {
        0 => "No interval was counted in all the runs.".to_owned(),
        _ => format!(
            "{} of {} intervals repeat exactly ({}).",
            grouped(exact),
            grouped(compared),
            share(exact, compared)
        ),
    };
    let left_out: Vec<String> = [
        (intervals.outside_spans, "outside any span"),
        (intervals.lost, "lost or unfinished"),
        (intervals.unaligned, "after a divergence"),
    ]
    .into_iter()
    .filter(|(count, _)| *count > 0)
    .map(|(count, reason)| format!("{} {reason}", grouped(count)))
    .collect();
    let left_out = (!left_out.is_empty()).then(|| format!("Left out: {}.", left_out.join(", ")));
    [repeats].into_iter().chain(left_out)
}

fn distribution(intervals: &IntervalNoise, unit: Unit) -> Table {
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
            share(bucket.intervals, intervals.compared),
        ]);
    }
    table
}

fn noisiest(intervals: &IntervalNoise, unit: Unit) -> Table {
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
    table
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

fn thread(NamedThread { index, name }: &NamedThread) -> String {
    name.as_ref()
        .map_or(format!("#{index}"), |name| format!("{name} #{index}"))
}

fn place(interval: &NoisyInterval) -> String {
    let inside = &interval.inside;
    match (&interval.after, &interval.before) {
        (None, None) => format!("all of `{inside}`"),
        (Some(after), None) => format!("in `{inside}`, after `{after}`"),
        (None, Some(before)) => format!("in `{inside}`, before `{before}`"),
        (Some(after), Some(before)) => format!("in `{inside}`, between `{after}` and `{before}`"),
    }
}

fn difference(divergence: &Divergence) -> String {
    let action = |observation: &ThreadAtDivergence| match &observation.record {
        Some(NamedEdge { kind, label }) => match kind {
            RecordEdge::Begin => format!("begins `{label}`"),
            RecordEdge::End => format!("ends `{label}`"),
            RecordEdge::Unfinished => format!("leaves `{label}` unfinished"),
        },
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
