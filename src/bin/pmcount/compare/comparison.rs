//! Each command's results beside those of the first, and their JSON.

use std::io::{self, Write};

use pmcount::__program::{EventRuns, shortfalls};
use pmcount::Event;
use pmcount::bench::Summary;
use serde::Serialize;

use super::change::{self, MeanChange, Significance};
use crate::diff::largest_changes;
use crate::shared::document::Table;
use crate::shared::output;
use crate::stat::{Moments, SavedCommand, Subject, command_line};

const FUNCTIONS_SHOWN: usize = 5;

pub struct Candidate {
    /// The results, which are named after the command.
    pub summary: Summary,
    pub command: String,
    /// A row for each event. The first candidate has none.
    pub rows: Vec<EventComparison>,
}

pub struct EventComparison {
    pub event: Event,
    pub old: CommandFigure,
    pub new: CommandFigure,
    pub change: Option<MeanChange>,
}

#[derive(Clone, Copy)]
pub struct CommandFigure {
    pub moments: Option<Moments>,
    pub is_estimate: bool,
}

pub fn of(subjects: &[Subject], labels: &[String]) -> Vec<Candidate> {
    let sides = Vec::from_iter(subjects.iter().map(|subject| {
        let side = |runs: &EventRuns| CommandFigure {
            moments: Moments::of(&runs.figures),
            is_estimate: runs.is_estimate,
        };
        Vec::from_iter(subject.tally.collector.by_event().iter().map(side))
    }));
    // A command that was counted only in part has no figure to compare.
    let is_whole = |at: usize| subjects[at].tally.gap.is_none();
    let pairs = (1..subjects.len()).flat_map(|at| {
        let pair = move |(old, new): (&CommandFigure, &CommandFigure)| {
            Some([old.moments?, new.moments?]).filter(|_| is_whole(0) && is_whole(at))
        };
        sides[0].iter().zip(&sides[at]).map(pair)
    });
    let mut changes = change::of_all(&Vec::from_iter(pairs)).into_iter();
    let candidate = |(at, Subject { runner, tally }): (usize, &Subject)| {
        let events = tally.collector.events().enumerate().filter(|_| at > 0);
        let row = |(column, event): (usize, Event)| EventComparison {
            event,
            old: sides[0][column],
            new: sides[at][column],
            change: changes.next().flatten(),
        };
        Candidate {
            summary: tally.summarize(&labels[at], Some(runner)),
            command: command_line(&runner.command),
            rows: events.map(row).collect(),
        }
    };
    subjects.iter().enumerate().map(candidate).collect()
}

impl Candidate {
    /// For each translated event that differs, the functions that account for most of that.
    pub fn functions(&self, first: &Self) -> impl Iterator<Item = (Event, Table)> {
        self.rows.iter().enumerate().filter_map(|(at, row)| {
            let is_change = !matches!(
                row.change?.verdict,
                Significance::Same | Significance::Noise
            );
            let summaries = is_change.then_some([&first.summary, &self.summary])?;
            Some((row.event, largest_changes(summaries, at, FUNCTIONS_SHOWN)?))
        })
    }
}

/// What a reader needs to know. A note that is not about every command names its own.
pub fn notes(subjects: &[Subject], candidates: &[Candidate]) -> Vec<String> {
    let lists = Vec::from_iter(subjects.iter().zip(candidates).map(|(subject, it)| {
        let lacks = shortfalls(&it.summary).filter(|_| it.summary.runs() > 0);
        Vec::from_iter(lacks.chain(subject.tally.notes.iter().cloned()))
    }));
    let is_common = |note: &&String| lists.iter().all(|list| list.contains(note));
    let mut notes = Vec::from_iter(lists[0].iter().filter(is_common).cloned());
    for (list, candidate) in lists.iter().zip(candidates) {
        let own = list.iter().filter(|note| !is_common(note));
        notes.extend(own.map(|note| format!("`{}`: {note}", candidate.summary.name())));
    }
    notes
}

#[derive(Serialize)]
struct Compared<'a> {
    #[serde(flatten)]
    saved: SavedCommand<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changes: Vec<Changed>,
}

#[derive(Serialize)]
struct Changed {
    event: String,
    old_mean: Option<f64>,
    new_mean: Option<f64>,
    difference: Option<f64>,
    margin: Option<f64>,
    percent: Option<f64>,
    percent_interval: Option<[f64; 2]>,
    verdict: Significance,
}

/// Writes saved results, with the changes beside them.
pub fn write_json(out: &mut dyn Write, candidates: &[Candidate]) -> io::Result<()> {
    let compared = candidates.iter().map(|it| Compared {
        saved: SavedCommand {
            summary: &it.summary,
            command: &it.command,
        },
        changes: it.rows.iter().map(changed).collect(),
    });
    output::write_json(out, &Vec::from_iter(compared))
}

fn changed(row: &EventComparison) -> Changed {
    Changed {
        event: row.event.to_string(),
        old_mean: row.old.moments.map(|it| it.mean),
        new_mean: row.new.moments.map(|it| it.mean),
        difference: row.change.map(|it| it.difference),
        margin: row.change.and_then(|it| it.margin),
        percent: row.change.and_then(|it| it.percent),
        percent_interval: row.change.and_then(|it| it.percent_interval),
        verdict: row.change.map_or(Significance::Unknown, |it| it.verdict),
    }
}
