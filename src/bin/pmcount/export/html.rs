//! The page of one file, of two, or of a history.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;

use super::results::ResultChoice;
use super::source::{ProfileExport, chosen_events};
use crate::diff::{self, Gate, Limit};
use crate::report::{profile, results};
use crate::shared::annotation::Annotator;
use crate::shared::comparable::choose_events;
use crate::shared::history::History;
use crate::shared::label_filter::LabelFilter;
use crate::shared::output;
use crate::shared::page::Page;
use crate::shared::source::{self, Content, open};

const NO_LIMITS: &str =
    "--max-increase needs --baseline, or the results of several commits or runs";

/// What of a file goes on the page. Results that have no value stay, so that the page shows them.
pub struct PageRequest<'a> {
    pub events: &'a [String],
    pub limits: &'a [Limit],
    pub choice: &'a ResultChoice,
    pub filter: &'a LabelFilter,
}

impl PageRequest<'_> {
    pub fn show(
        &self,
        given: &[PathBuf],
        write: impl FnOnce(Page) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        let (paths, path) = (source::find(given)?, &given[0]);
        let page = match open(&paths[0])? {
            Content::Profile(profile) => {
                ensure!(
                    paths.len() == 1,
                    "a page shows one profile, or two with --baseline"
                );
                ensure!(self.limits.is_empty(), NO_LIMITS);
                self.choice.benchmarks.refuse_for_profile(path)?;
                let events = chosen_events(path, &profile, self.events)?;
                let first = events.first().map(String::as_str);
                let mut source = ProfileExport::new(path, profile.with_hits(), first)?;
                self.filter.apply(&mut source.profile);
                let page = profile::page::of(path, source.profile, source.event)?;
                self.filter.check_matched().map(|()| page)?
            }
            Content::Results(first) => {
                self.filter.refuse_for_results(path)?;
                let mut files = source::with_later_results(first, &paths)?;
                (self.choice.benchmarks).apply(files.iter_mut().map(|it| &mut it.1))?;
                let mut all = match History::of_files(files).into_only_point() {
                    Ok(all) => all,
                    Err(history) => {
                        return diff::history::write_page(&history, &self.gate(), write);
                    }
                };
                ensure!(self.limits.is_empty(), NO_LIMITS);
                ensure!(
                    !all.is_empty(),
                    "{path:?} holds no results; did the run that wrote it fail?"
                );
                choose_events(path, &mut all, self.events)?;
                let annotator = Annotator::new(".".as_ref());
                let page = results::page::of(&path.to_string_lossy(), &all, &annotator)?;
                annotator.warnings().iter().for_each(output::warning);
                page
            }
        };
        write(page).map(|()| ExitCode::SUCCESS)
    }

    pub fn compare(
        &self,
        [old, new]: [&PathBuf; 2],
        write: impl FnOnce(Page) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        let mut files = [(&**old, open(old)?), (new, open(new)?)];
        self.choice.benchmarks.apply_to_files(&mut files)?;
        diff::write_page(files, self.filter, &self.gate(), write)
    }

    fn gate(&self) -> Gate {
        Gate {
            limits: self.limits.to_vec(),
            events: self.events.to_vec(),
            ignore_failure: self.choice.ignore_failure,
            ..Gate::default()
        }
    }
}
