//! A comparison as saved results, with the changes beside them.

use std::io::{self, Write};

use serde::Serialize;

use super::change::Verdict;
use super::comparison::{Candidate, Row};
use crate::shared::output;
use crate::stat::Saved;

#[derive(Serialize)]
struct Compared<'a> {
    #[serde(flatten)]
    saved: Saved<'a>,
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
    verdict: Verdict,
}

pub fn write(out: &mut dyn Write, candidates: &[Candidate]) -> io::Result<()> {
    let compared = candidates.iter().map(|it| Compared {
        saved: Saved {
            summary: &it.summary,
            command: &it.command,
        },
        changes: it.rows.iter().map(changed).collect(),
    });
    output::write_json(out, &Vec::from_iter(compared))
}

fn changed(row: &Row) -> Changed {
    Changed {
        event: row.event.to_string(),
        old_mean: row.old.moments.map(|it| it.mean),
        new_mean: row.new.moments.map(|it| it.mean),
        difference: row.change.map(|it| it.difference),
        margin: row.change.and_then(|it| it.margin),
        percent: row.change.and_then(|it| it.percent),
        percent_interval: row.change.and_then(|it| it.percent_interval),
        verdict: row.change.map_or(Verdict::Unknown, |it| it.verdict),
    }
}
