//! The user's source lines that changed.

use num_traits::Signed;

use super::comparison::Comparison;
use super::functions::subject_of;
use super::row::{Decision, Row, Section};
use crate::shared::annotation::{Annotation, Annotator, Extent};
use crate::shared::document::{Element, Text};

pub fn annotation<'a>(row: &Row<'a>, annotator: &'a Annotator) -> Option<Annotation<'a>> {
    let [old, new] = &row.breakdown.as_ref()?.sides;
    annotator.annotate(Some(old), new)
}

/// For `--lines`: at most so many of the lines that changed in a figure.
pub fn changes(
    section: &Section<'_>,
    row: &Row<'_>,
    annotator: &Annotator,
    most: usize,
) -> Option<Element> {
    let listing = annotation(row, annotator)?.listing(Extent::Changes(most))?;
    let caption = subject_of(Text::code(&row.label), section).and("by line");
    Some(Element::Listing(caption, listing))
}

/// The lines that rose most, in the figure that is furthest over its limit or, with none, that rose
/// furthest. There is nothing unless the lines can be paired for certain.
pub fn worst_rise(
    comparison: &Comparison<'_>,
    annotator: &Annotator,
    name: impl Fn(&Row<'_>) -> Text,
) -> Option<Element> {
    let rises = comparison.rows().filter(|(_, row)| {
        row.breakdown.is_some() && row.change.as_ref().is_some_and(Signed::is_positive)
    });
    let (section, row) = rises.max_by_key(|(section, row)| {
        let has_failed = row.outcome == Some(Decision::Exceeded);
        (has_failed, !section.is_secondary, row.percent())
    })?;
    let annotation = annotation(row, annotator).filter(Annotation::is_certain)?;
    let caption = subject_of(name(row), section).and("the lines that rose most");
    Some(Element::Listing(
        caption,
        annotation.listing(Extent::Excerpt)?,
    ))
}
