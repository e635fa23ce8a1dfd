//! Saved results as a document.

use pmcount::__program::{counted, event_cells, failure, shortfalls};
use pmcount::bench::Summary;

use super::view::ResultsView;
use crate::shared::annotation::{Annotator, Extent};
use crate::shared::document::{Align, Document, Element, Table, Text, metrics};
use crate::shared::printer::Medium;
use crate::shared::statistic::Statistic;
use crate::shared::{function_table, number};

pub fn of(
    results: &[Summary],
    view: &ResultsView,
    warnings: &mut Vec<String>,
    medium: Medium,
) -> Document {
    let mut document = Document::default();
    let annotator = view.has_lines.then(|| Annotator::new(".".as_ref()));
    for result in results {
        match medium {
            // A terminal shows a result just as the program that measured it did.
            Medium::Terminal => document.add(Element::Preformatted(result.to_string())),
            Medium::Markdown => add_summary(&mut document, result),
        }
        for event in result.events() {
            if let Some(attribution) = view.attribution(result, event) {
                let subject = format!(": {}, by ", Statistic::of(event).words());
                let caption = Text::code(event.name()).and(subject);
                let functions = function_table::of_one(&attribution, view.top);
                document.add(functions.under(caption.clone().and("function")));
                let annotation = annotator
                    .as_ref()
                    .and_then(|it| it.annotate(None, &attribution));
                if let Some(listing) =
                    annotation.and_then(|it| it.listing(Extent::Changes(view.top)))
                {
                    document.add(Element::Listing(caption.and("line"), listing));
                }
            }
        }
        let notes = (shortfalls(result).chain(failure(result))).chain(result.notes().to_vec());
        document.add(Element::Remarks("Notes", notes.collect()));
    }
    warnings.extend(annotator.iter().flat_map(Annotator::warnings));
    document.add(Element::Remarks("Warnings", warnings.clone()));
    document
}

pub fn add_summary(document: &mut Document, result: &Summary) {
    document.add(Element::Heading(Text::code(result.full_name())));
    let each =
        (result.operations()).map(|it| format!(" of {}, per operation", counted(it, "operation")));
    document.add(Text::from(
        counted(result.runs(), "run") + &each.unwrap_or_default(),
    ));

    let operations = number::whole(result.operations().unwrap_or(1));
    let has_means = result.events().iter().any(|event| event.mean().is_some());
    let titles = &["mean", "min", "median", "max", "cv"][usize::from(!has_means)..];
    let figures = titles.iter().map(|title| (*title, Align::Right));
    let mut events = Table::new([("event", Align::Left)].into_iter().chain(figures));
    for event in result.events() {
        let shown = |figure| number::quantity(&(number::of(figure) / &operations), event.unit());
        let mean = has_means.then(|| event.mean().map_or("-".to_owned(), shown));
        events.named_row(
            event.name(),
            mean.into_iter().chain(event_cells(event, shown)),
        );
    }
    document.add(events);
    document.0.extend(metrics(result).map(Into::into));
}
