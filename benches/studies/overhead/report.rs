//! The medians of the rounds, as a table, a CSV file and plots.

use crate::common::{Axis, Bars, Lines, Result, Series, Study, Table};
use crate::events::Family;
use crate::gauge::median;
use crate::rounds::Row;
use crate::subject::{Costs, Subject};

type Operation = fn(&Costs) -> Option<f64>;

const CALLS: [(&str, Operation); 4] = [
    ("Start", |costs| costs.start),
    ("Stop", |costs| costs.stop),
    ("Read", |costs| costs.read),
    ("First read", |costs| costs.first_read),
];
const SWITCH: Operation = |costs| costs.switch;

fn cost(row: &Row, operation: Operation) -> Option<f64> {
    median(row.rounds.iter().filter_map(operation))
}

/// What a region's count takes. A group must be read after it is stopped; a reader's stop reads.
fn whole(subject: Subject, costs: &Costs) -> Option<f64> {
    let is_group = matches!(subject, Subject::Group | Subject::PeerGroup);
    Some(costs.start? + costs.stop? + if is_group { costs.read? } else { 0.0 })
}

/// The median, over the rounds, of a region's cost as a share of the peer's in the same round.
fn ratio(row: &Row, rows: &[Row]) -> Option<f64> {
    let subject = row.subject.peer()?;
    let peer = rows
        .iter()
        .find(|peer| (peer.subject, peer.events) == (subject, row.events))?;
    let pairs = row.rounds.iter().zip(&peer.rounds);
    median(pairs.filter_map(|(own, peer)| Some(whole(row.subject, own)? / whole(subject, peer)?)))
}

/// The figures of a row, after its subject and number of events.
fn figures(row: &Row, rows: &[Row], has_switch: bool) -> Vec<Option<String>> {
    let operations = CALLS
        .iter()
        .map(|call| call.1)
        .chain(has_switch.then_some(SWITCH));
    let costs = operations.map(|operation| cost(row, operation).map(|cost| format!("{cost:.0}")));
    let ratio = ratio(row, rows).map(|ratio| format!("{ratio:.2}"));
    [Some(row.events.to_string())]
        .into_iter()
        .chain(costs)
        .chain([ratio])
        .collect()
}

pub fn write(study: &Study, unit: &str, family: Family, rows: &[Row]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let has_switch = rows.iter().any(|row| cost(row, SWITCH).is_some());
    let header: Vec<&str> = ["Path", "Events"]
        .into_iter()
        .chain(CALLS.map(|call| call.0))
        .chain(has_switch.then_some("Switch"))
        .chain(["To peer"])
        .collect();
    let fields = header
        .iter()
        .map(|name| name.to_lowercase().replace(' ', "_"));
    let mut details = Table::new(fields.chain(["unit".into(), "rounds".into()]));
    let mut summary = Table::new(&header);
    let subjects = rows.chunk_by(|a, b| a.subject == b.subject);
    let subjects: Vec<_> = subjects
        .filter(|sizes| has_switch || sizes[0].events > 0)
        .collect();
    for sizes in &subjects {
        let name = || [sizes[0].subject.name()].into_iter();
        let lines: Vec<_> = sizes
            .iter()
            .map(|row| figures(row, rows, has_switch))
            .collect();
        for (row, line) in sizes.iter().zip(&lines) {
            let cells = line.iter().map(|cell| cell.clone().unwrap_or_default());
            details.row(
                name()
                    .chain(cells)
                    .chain([unit.into(), row.rounds.len().to_string()]),
            );
        }
        let ends = lines[0]
            .iter()
            .zip(&lines[lines.len() - 1])
            .map(|ends| match ends {
                (Some(fewest), Some(most)) if lines.len() > 1 => format!("{fewest} / {most}"),
                (fewest, _) => fewest.clone().unwrap_or_default(),
            });
        summary.row(name().chain(ends));
    }
    let part = family.name();
    study.print(&format!("Overhead with {part} events, in {unit}"), &summary);
    if !has_switch {
        println!(
            "Not measured: context switches and the kernel's work, which this rig only models."
        );
    }
    study.write_csv(part, &details)?;
    let panels = CALLS.map(|(title, operation)| panel(title, unit, operation, &subjects));
    study.write_lines(part, &panels)?;
    if has_switch {
        study.write_bars(&format!("{part}-switch"), &switches(unit, &subjects))?;
    }
    Ok(())
}

fn panel(title: &str, unit: &str, operation: Operation, subjects: &[&[Row]]) -> Lines {
    let point = |row: &Row| Some((row.events as f64, cost(row, operation)?));
    let series = subjects
        .iter()
        .filter(|sizes| sizes.len() > 1)
        .map(|sizes| Series {
            name: sizes[0].subject.name(),
            points: sizes.iter().filter_map(point).collect(),
        });
    Lines {
        title: title.into(),
        x: Axis::linear("events"),
        y: Axis::logarithmic(unit),
        series: series.collect(),
    }
}

fn switches(unit: &str, subjects: &[&[Row]]) -> Bars {
    let mut bars = Vec::new();
    for sizes in subjects {
        let most = sizes[1..].last();
        for row in [&sizes[0]].into_iter().chain(most) {
            let name = match most {
                Some(_) => format!("{} ×{}", row.subject.name(), row.events),
                None => row.subject.name(),
            };
            bars.extend(cost(row, SWITCH).map(|cost| (name, cost)));
        }
    }
    Bars {
        title: "A context switch".into(),
        unit: unit.into(),
        bars,
    }
}
