//! One profile as a page.

use std::num::NonZeroUsize;
use std::path::Path;

use pmcount::__program::counted;
use pmcount::profile::Profile;

use super::breakdown::ProfileView;
use super::files::Files;
use super::gather::Report;
use super::{document, stacks};
use crate::shared::document::{Element, Text};
use crate::shared::nesting;
use crate::shared::page::{Page, Screen, Tone};

/// A longer table is slow to open.
const MOST_LABELS: usize = 2000;

/// The event at the position `first` is shown first.
pub fn of(path: &Path, mut profile: Profile, first: usize) -> anyhow::Result<Page> {
    let mut files = Files::new(&profile, 1);
    let mut report = Report::gather(&mut profile, ProfileView::TREE, |_| {})?;
    files.add(path, &profile);
    let tree = report.breakdown.take();
    let mut overview = Screen::default();
    let others = (0..files.events.len()).filter(|at| *at != first);
    for at in [first].into_iter().chain(others) {
        let tree = tree.as_ref().unwrap_or(&report.labels);
        let stacks = stacks::of(None, (tree, at), NonZeroUsize::MAX)?;
        overview.add_flame(files.events[at].name(), stacks, |_| false, 1)?;
    }
    overview.add(Element::Heading("Labels".into()));
    for element in document::of(&files, &report, first, MOST_LABELS).0 {
        overview.add(element);
    }
    let is_whole = files.warnings.is_empty() && report.whole.iter().all(|it| it.value().is_some());
    let (doubt, tone) = match is_whole {
        true => ("", Tone::Plain),
        false => (" Some counts are missing, as noted below.", Tone::Undecided),
    };
    overview.add(Element::Remarks("Warnings", files.warnings));
    files
        .caveats
        .extend(nesting::out_of_order_note(report.out_of_order));
    overview.add(Element::Remarks("Notes", files.caveats));
    let labels = counted(report.labels.len() as u64, "label");
    Ok(Page {
        title: Text::code(path.to_string_lossy()),
        verdict: format!("{labels}, with no baseline.{doubt}"),
        tone,
        overview,
        benchmarks: Vec::new(),
    })
}
