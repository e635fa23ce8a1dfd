//! The page of one file, or of two.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;

use super::results::{ResultChoice, Results};
use super::source::ProfileExport;
use crate::diff::{self, Gate, Limit};
use crate::report::{profile, results};
use crate::shared::annotation::Annotator;
use crate::shared::label_filter::LabelFilter;
use crate::shared::output;
use crate::shared::page::Page;
use crate::shared::source::{Content, open};

/// What of a file goes on the page.
pub struct PageRequest<'a> {
    pub event: Option<&'a str>,
    pub choice: &'a ResultChoice,
    pub filter: &'a LabelFilter,
}

impl PageRequest<'_> {
    pub fn page_of(&self, path: &Path) -> anyhow::Result<Page> {
        match self.open(path)? {
            (Content::Profile(profile), _) => {
                let mut source = ProfileExport::new(path, profile.with_hits(), self.event)?;
                self.filter.apply(&mut source.profile);
                let page = profile::page::of(path, source.profile, source.event)?;
                self.filter.check_matched().map(|()| page)
            }
            (Content::Results(all), event) => {
                let (title, annotator) = (path.to_string_lossy(), Annotator::new(".".as_ref()));
                let page = results::page::of(&title, &all, event.as_deref(), &annotator);
                annotator.warnings().iter().for_each(output::warning);
                page
            }
        }
    }

    pub fn compare(
        &self,
        [old, new]: [&PathBuf; 2],
        limits: Vec<Limit>,
        write: impl FnOnce(Page) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        let gate = Gate {
            limits,
            events: self.event.into_iter().map(str::to_owned).collect(),
            ignore_failure: self.choice.ignore_failure,
            ..Gate::default()
        };
        let files = [(&**old, self.open(old)?.0), (new, self.open(new)?.0)];
        diff::write_page(files, self.filter, &gate, write)
    }

    /// What was chosen of the file and, for results, the chosen event's name in them. Unless some were
    /// chosen, results that have no value stay, so that the page shows them.
    fn open(&self, path: &Path) -> anyhow::Result<(Content, Option<String>)> {
        let all = match open(path)? {
            Content::Results(all) => all,
            profile => {
                ensure!(
                    self.choice.benchmark.is_none(),
                    "{path:?} is a profile, and --benchmark needs saved results"
                );
                return Ok((profile, None));
            }
        };
        self.filter.refuse_for_results(path)?;
        if self.choice.benchmark.is_none() && self.event.is_none() && !all.is_empty() {
            return Ok((Content::Results(all), None));
        }
        let chosen = Results::choose(path, &all, self.choice, self.event)?.entries;
        let event = self.event.map(|_| chosen[0].event.name().to_owned());
        let is_chosen = |it: &&_| {
            self.choice.benchmark.is_none()
                || chosen.iter().any(|entry| std::ptr::eq(entry.summary, *it))
        };
        Ok((
            Content::Results(all.iter().filter(is_chosen).cloned().collect()),
            event,
        ))
    }
}
