//! The saved results being exported: those that were chosen, and whose work succeeded.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use pmcount::bench::{EventSummary, Summary};
use pmcount::functions::Functions;

use crate::shared::benchmark_filter::BenchmarkFilter;
use crate::shared::result_names::SharedNames;
use crate::shared::statistic::is_partial_mean;
use crate::shared::{failure, output};

/// How many names an error offers.
const MOST_LISTED: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Saved results")]
pub struct ResultChoice {
    #[command(flatten)]
    pub benchmarks: BenchmarkFilter,
    /// Take the counts of a command whose runs ended with an error
    #[arg(long)]
    pub ignore_failure: bool,
}

pub struct Results<'a> {
    pub path: PathBuf,
    pub entries: Vec<ExportedCount<'a>>,
    /// Whether the choice covers more than one event, with or without a count.
    pub has_several_events: bool,
}

/// One event of one result, which has a count.
pub struct ExportedCount<'a> {
    /// The result's name, with its package and target if it needs them, and with a number
    /// if an earlier one has the same name and event.
    pub name: String,
    pub summary: &'a Summary,
    pub event: &'a EventSummary,
}

impl<'a> Results<'a> {
    /// Warns of each count that is left out, and fails if none remains.
    pub fn choose(path: &Path, all: &'a [Summary], choice: &ResultChoice) -> anyhow::Result<Self> {
        ensure!(
            !all.is_empty(),
            "{path:?} holds no results; did the run that wrote it fail?"
        );
        let mut entries = entries_of(all);
        if choice.benchmarks.is_given() {
            let names = |it: &ExportedCount<'_>| {
                vec![
                    it.summary.name().to_owned(),
                    it.summary.full_name(),
                    it.name.clone(),
                ]
            };
            let all = Vec::from_iter(entries.iter().map(names));
            let chosen = choice.benchmarks.among(&all);
            chosen
                .check(&all)
                .with_context(|| format!("cannot export {path:?}"))?;
            entries.retain(|it| chosen.keeps(&names(it)));
        }
        let has_several_events =
            (entries.iter()).any(|it| it.event.name() != entries[0].event.name());
        entries.retain(|entry| {
            let obstacle = entry.obstacle(choice.ignore_failure);
            obstacle.inspect(|it| entry.leave_out(path, it)).is_none()
        });
        ensure!(!entries.is_empty(), "{path:?} has no count to export");
        let mut said = HashSet::new();
        let notes = entries.iter().flat_map(|it| it.summary.notes());
        notes.filter(|it| said.insert(*it)).for_each(output::note);
        Ok(Self {
            path: path.to_owned(),
            entries,
            has_several_events,
        })
    }

    /// The entries of the first event that has counts by function.
    pub fn by_function(&self) -> anyhow::Result<Vec<(&ExportedCount<'a>, &'a Functions)>> {
        let Some(first) = (self.entries.iter()).find(|it| it.event.functions().is_some()) else {
            bail!(
                "{:?} has no counts by function for {}; only a translated event has them, such \
                 as `instructions-translated:u`",
                self.path,
                listed(self.entries.iter().map(|it| it.event.name()))
            );
        };
        let alike = (self.entries.iter()).filter(|it| it.event.name() == first.event.name());
        let with_functions = alike.filter_map(|entry| {
            if entry.event.functions().is_none() {
                entry.leave_out(&self.path, "it has no counts by function");
            }
            Some((entry, entry.event.functions()?))
        });
        Ok(with_functions.collect())
    }
}

impl ExportedCount<'_> {
    /// Why its figures are not a count of the whole work, if they are not.
    fn obstacle(&self, allows_errors: bool) -> Option<String> {
        let missing = self.event.missing().next().map(|(reason, _)| reason);
        let uncounted = self.summary.uncounted().map(str::to_owned);
        failure::of(self.summary, allows_errors)
            .or(uncounted)
            .or_else(|| match self.event.min() {
                _ if is_partial_mean(self.event) => {
                    Some(format!("some runs have no value: {}", missing?))
                }
                None => Some(format!("no value: {}", missing.unwrap_or("no runs"))),
                Some(_) if self.event.estimated_runs() > 0 => {
                    Some("it is only an estimate".to_owned())
                }
                Some(_) => None,
            })
    }

    pub fn leave_out(&self, path: &Path, reason: &str) {
        output::warning(format_args!(
            "{path:?}: `{}` of `{}` is left out: {reason}",
            self.event.name(),
            self.name
        ));
    }
}

fn entries_of(all: &[Summary]) -> Vec<ExportedCount<'_>> {
    let (mut entries, mut taken) = (Vec::new(), HashSet::new());
    let mut copies = HashMap::<_, u64>::new();
    let shared = SharedNames::among(all);
    for summary in all {
        let label = shared.name_of(summary);
        for event in summary.events() {
            let copy = copies.entry((label.clone(), event.name())).or_insert(1);
            let mut name = label.clone();
            while !taken.insert((name.clone(), event.name())) {
                *copy += 1;
                name = format!("{label} #{copy}");
            }
            entries.push(ExportedCount {
                name,
                summary,
                event,
            });
        }
    }
    entries
}

/// The first few of the distinct names.
fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let mut seen = HashSet::new();
    let mut distinct = names.filter(|it| seen.insert(*it));
    let first = distinct.by_ref().take(MOST_LISTED);
    let mut shown: Vec<String> = first.map(|it| format!("`{it}`")).collect();
    let more = distinct.count();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    shown.join(", ")
}
