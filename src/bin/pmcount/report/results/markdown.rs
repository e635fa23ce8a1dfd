//! Saved results as GitHub-flavoured Markdown.

use std::io::{self, Write};

use pmcount::__program::{counted, event_cells, failure, metric_cell, shortfalls};
use pmcount::bench::Summary;

use super::view::View;
use crate::shared::markdown::{self, code};
use crate::shared::number;
use crate::shared::output::Align;
use crate::shared::statistic::Statistic;

pub fn write(
    out: &mut dyn Write,
    results: &[Summary],
    view: &View,
    warnings: &[String],
) -> io::Result<()> {
    for (at, result) in results.iter().enumerate() {
        let gap = if at == 0 { "" } else { "\n" };
        write!(
            out,
            "{gap}### {}\n\n{}",
            code(&result.full_name()),
            counted(result.runs(), "run")
        )?;
        if let Some(operations) = result.operations() {
            write!(
                out,
                " of {}, per operation",
                counted(operations, "operation")
            )?;
        }
        writeln!(out, "\n")?;
        write_summary(out, result)?;
        for event in result.events() {
            if let Some(attribution) = view.attribution(result, event) {
                writeln!(
                    out,
                    "\n{}: {}, by function\n",
                    code(event.name()),
                    Statistic::of(event).words()
                )?;
                view.table(&attribution).write_markdown(out)?;
            }
        }
        let remarks = shortfalls(result).chain(failure(result));
        let remarks = Vec::from_iter(remarks.chain(result.notes().iter().cloned()));
        markdown::remarks(out, "Notes", &remarks)?;
    }
    markdown::remarks(out, "Warnings", warnings)
}

fn write_summary(out: &mut dyn Write, result: &Summary) -> io::Result<()> {
    let operations = number::whole(result.operations().unwrap_or(1));
    let has_means = result.events().iter().any(|event| event.mean().is_some());
    let titles = has_means
        .then_some("mean")
        .into_iter()
        .chain(["min", "median", "max", "cv"]);
    let figures = titles.map(|title| (title, Align::Right));
    let events = result.events().iter().map(|event| {
        let shown = |figure| number::quantity(&(number::of(figure) / &operations), event.unit());
        [code(event.name())]
            .into_iter()
            .chain(has_means.then(|| event.mean().map_or("-".to_owned(), shown)))
            .chain(event_cells(event, shown))
            .collect()
    });
    markdown::table(
        out,
        [("event", Align::Left)].into_iter().chain(figures),
        events,
    )?;
    if result.metrics().is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    let metrics = (result.metrics().iter()).map(|it| vec![code(it.name()), metric_cell(it)]);
    markdown::table(
        out,
        [("metric", Align::Left), ("value", Align::Right)],
        metrics,
    )
}
