//! What the `pmcount` program needs of a profile beyond the public API.

use std::iter::successors;

use crate::profile::read::amount::RunningTotal;
use crate::profile::read::parents::ROOT;
use crate::profile::{Profile, Record};

/// Leaves out the records of other labels. Amounts do not change, and an interval reaches back to the
/// last record that was given.
pub fn select_labels(profile: &mut Profile, test: impl Fn(&str) -> bool + Send + 'static) {
    profile.selection.test = Some(Box::new(test));
}

/// What the record's thread has counted of each event so far.
#[inline]
pub fn running_totals<'a>(record: &Record<'a>) -> &'a [RunningTotal] {
    &record.profile.threads[record.thread()].totals
}

/// The parent that a span names, or a span around that one.
#[derive(Clone, Copy, Debug)]
pub struct Ancestor<'a> {
    /// A number shared by all ancestors that have the same labels from the outermost span on.
    pub path: usize,
    /// As [`Record::label_index`].
    pub label_index: usize,
    /// As [`Record::label`].
    pub label: &'a str,
}

/// The parent that the span names, and the spans around that. `None` if it names none.
#[inline]
pub fn ancestors<'a>(record: &Record<'a>) -> Option<impl Iterator<Item = Ancestor<'a>> + use<'a>> {
    let Profile {
        parents, catalogue, ..
    } = record.profile;
    let unless_root = |path| Some(path).filter(|path| *path != ROOT);
    let innermost = unless_root(parents.named_by(&record.span)?.path);
    let paths = successors(innermost, move |path| {
        unless_root(parents.steps[path - 1].0)
    });
    Some(paths.map(move |path| {
        let label_index = parents.steps[path - 1].1 as usize;
        Ancestor {
            path,
            label_index,
            label: &catalogue.labels[label_index],
        }
    }))
}
