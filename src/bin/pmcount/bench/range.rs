//! `--commits`: counting each commit of a range.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use pmcount::Event;

use super::commits::{self, NotCounted};
use super::git::Repository;
use super::selection::{Id, Selection};
use super::session::{BenchResult, Settings};
use super::stage::Stage;
use super::verdict;
use crate::diff::{DiffOptions, history};
use crate::shared::history::{History, Point};
use crate::shared::output;

pub struct CountedRange {
    history: History,
    /// The benchmarks of the newest commit that builds, and the outcomes of those that were chosen.
    listed: Vec<Id>,
    outcomes: Vec<BenchResult>,
}

/// `commits` starts with the oldest.
pub fn count(
    stage: &Stage<'_>,
    settings: &Settings,
    repository: &Repository,
    commits: &[String],
    events: &[Event],
    selection: &Selection,
) -> anyhow::Result<CountedRange> {
    let origins = commits.iter().map(|it| stage.project.origin_of(Some(it)));
    let mut points = Vec::from_iter(origins.map(Point::of));
    // The newest comes first, since its benchmarks decide what the filters and the shares mean.
    let (newest, mut last_outcomes) = (OnceCell::new(), None);
    let choose = |ids: &[Id]| {
        if newest.get().is_none() {
            _ = newest.set((selection.resolve(ids)?, ids.to_vec()));
        }
        let (choice, listed) = newest.get().context("no commit was listed")?;
        Ok(choice.among_base(ids, listed))
    };
    for (turn, (commit, point)) in commits.iter().zip(&mut points).rev().enumerate() {
        let title = format!("{} ({} of {})", point.title, turn + 1, commits.len());
        match commits::count(stage, settings, repository, commit, &title, choose)? {
            Ok(outcomes) => {
                let place = format!(" in {}", point.title);
                point.results = verdict::results_of(&outcomes, events, &point.origin, &place);
                last_outcomes.get_or_insert(outcomes);
            }
            Err(reason) => {
                if let NotCounted::Unbuilt(error) = &reason {
                    output::warning(format_args!("cannot build {}: {error:#}", point.title));
                }
                point.skipped = Some(reason.words());
            }
        }
    }
    let (Some((_, listed)), Some(outcomes)) = (newest.into_inner(), last_outcomes) else {
        bail!("none of these commits builds and has benchmarks");
    };
    Ok(CountedRange {
        history: History(points),
        listed,
        outcomes,
    })
}

impl CountedRange {
    pub fn judge(
        &self,
        file: Option<&PathBuf>,
        selection: &Selection,
        options: &mut DiffOptions,
    ) -> anyhow::Result<ExitCode> {
        let results = || self.history.0.iter().flat_map(|it| &it.results);
        if let Some(file) = file {
            verdict::save(file, &Vec::from_iter(results().cloned()))?;
        }
        if results().next().is_none() && selection.partition.is_some() {
            output::warning("nothing to compare: this share has no benchmarks");
            return Ok(ExitCode::SUCCESS);
        }
        verdict::drop_limits_of_others(options, &self.outcomes, &self.listed);
        match history::show(&self.history, options)? {
            ExitCode::SUCCESS => verdict::of_counting(&self.outcomes),
            exceeded => Ok(exceeded),
        }
    }
}
