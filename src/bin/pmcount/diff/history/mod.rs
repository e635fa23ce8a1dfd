//! The commits or runs of a history at which a benchmark rose past its limit.

mod document;
mod json;
mod page;
mod survey;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use super::row::Decision;
use super::{DiffOptions, Gate};
use crate::report::ReportArguments;
use crate::shared::annotation::Annotator;
use crate::shared::document::Element;
use crate::shared::history::History;
use crate::shared::output;
use crate::shared::page::Page;
use survey::Survey;

/// Prints a history for `report`, which has no gate.
pub fn report(history: &History, arguments: ReportArguments) -> anyhow::Result<ExitCode> {
    let options = DiffOptions {
        gate: Gate {
            events: arguments.events,
            ..Gate::default()
        },
        by_function: arguments.by_function,
        lines: arguments.lines,
        top: arguments.top.map(NonZeroUsize::get),
        markdown: arguments.markdown,
        json: arguments.json,
        html: None,
        project: ".".into(),
    };
    show(history, &options)
}

/// Prints a history, and returns the gate's exit status.
pub fn show(history: &History, options: &DiffOptions) -> anyhow::Result<ExitCode> {
    let survey = Survey::of(&history.0, &options.gate)?;
    let (medium, annotator) = (options.medium(), Annotator::new(&options.project));
    if options.json {
        json::print(&survey)?;
    } else {
        let mut document = document::of(&survey, &options.view(medium), medium, &annotator)?;
        let warnings = [survey.warnings.clone(), annotator.warnings()].concat();
        document.add(Element::Remarks("Warnings", warnings));
        medium.print(&document)?;
    }
    if let Some(path) = &options.html {
        page::of(&survey, &annotator)?.save(path)?;
    }
    conclude(&survey, &annotator)
}

/// Gives a history's page to `write`, and returns the gate's exit status.
pub fn write_page(
    history: &History,
    gate: &Gate,
    write: impl FnOnce(Page) -> anyhow::Result<()>,
) -> anyhow::Result<ExitCode> {
    let (survey, annotator) = (Survey::of(&history.0, gate)?, Annotator::new(".".as_ref()));
    write(page::of(&survey, &annotator)?)?;
    conclude(&survey, &annotator)
}

fn conclude(survey: &Survey<'_>, annotator: &Annotator) -> anyhow::Result<ExitCode> {
    survey.warnings.iter().for_each(output::warning);
    annotator.warnings().iter().for_each(output::warning);
    match survey.outcome() {
        None | Some(Decision::Passed) => Ok(ExitCode::SUCCESS),
        Some(Decision::Exceeded) => Ok(ExitCode::from(output::LIMIT_EXCEEDED)),
        Some(Decision::Undecided) => {
            anyhow::bail!("the limit cannot be checked, for the reasons above")
        }
    }
}
