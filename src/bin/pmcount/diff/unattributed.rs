//! Saying why functions are not shown where they would be expected.

use std::collections::BTreeMap;

use super::comparison::Comparison;
use super::row::Decision;
use super::view::View;
use crate::shared::attribution::{NO_LINES, some_of};

/// Adds a warning for what was asked for, and a note for a failure that names no function.
pub fn explain(comparison: &mut Comparison<'_>, view: &View) {
    let mut lacking = BTreeMap::<_, Vec<&str>>::new();
    for (section, row) in comparison.rows() {
        if let Some((file, absence)) = row.unattributed
            && (view.by_function || row.outcome == Some(Decision::Exceeded))
        {
            let cause = (file, &section.event.name, absence);
            lacking.entry(cause).or_default().push(&row.label);
        }
    }
    let sentences = lacking.iter().map(|((file, event, absence), names)| {
        format!(
            "{file}: `{event}` of {} has no functions: {absence}",
            some_of(names)
        )
    });
    let mut sentences = Vec::from_iter(sentences);
    let breakdowns = || {
        comparison
            .rows()
            .filter_map(|(_, row)| row.breakdown.as_ref())
    };
    if view.has_lines && breakdowns().next().is_some() && !breakdowns().any(|it| it.has_lines()) {
        sentences.push(format!("in one file or both, {NO_LINES}"));
    }
    match view.by_function {
        true => comparison.warnings.extend(sentences),
        false => comparison.notes.extend(sentences),
    }
}
