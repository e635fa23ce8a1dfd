//! Saved results as a document.

use pmcount::__program::{counted, event_cells, failure, shortfalls};
use pmcount::bench::Summary;

use super::view::ResultsView;
use crate::shared::attribution::{Attributed, SourceLine};
use crate::shared::document::{Align, Document, Element, Table, Text, metrics};
use crate::shared::function_table::FunctionTable;
use crate::shared::number;
use crate::shared::printer::Medium;
use crate::shared::statistic::Statistic;

pub fn of(
    results: &[Summary],
    view: &ResultsView,
    warnings: &[String],
    medium: Medium,
) -> Document {
    let mut document = Document::default();
    for result in results {
        match medium {
            // A terminal shows a result just as the program that measured it did.
            Medium::Terminal => document.add(Element::Preformatted(result.to_string())),
            Medium::Markdown => add_summary(&mut document, result),
        }
        for event in result.events() {
            if let Some(attribution) = view.attribution(result, event) {
                let subject = format!(": {}, by function", Statistic::of(event).words());
                let caption = Text::code(event.name()).and(subject);
                document.add(functions(&attribution, view).under(caption));
            }
        }
        let notes = (shortfalls(result).chain(failure(result))).chain(result.notes().to_vec());
        document.add(Element::Remarks("Notes", notes.collect()));
    }
    document.add(Element::Remarks("Warnings", warnings.into()));
    document
}

fn add_summary(document: &mut Document, result: &Summary) {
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

fn functions(attribution: &Attributed<'_>, view: &ResultsView) -> Table {
    let total = attribution.functions.total();
    let shown = |count| number::quantity(&attribution.per_operation(count), None);
    let figures = |count| {
        let share = (total > 0).then(|| format!("{:.1}%", 100.0 * count as f64 / total as f64));
        vec![shown(count), share.unwrap_or("-".to_owned())]
    };
    let mut table = FunctionTable::new(&["self", "share"], attribution.has_calls());
    let functions = view.functions(attribution);
    for function in functions.listed {
        let mut cells = figures(function.count());
        cells.extend((function.calls().into_iter().chain(function.inclusive())).map(shown));
        table.function(cells, function.name(), function.is_cpu_dependent());
        let lines = view.lines(function);
        for line in lines.listed {
            table.part(figures(line.count()), SourceLine::of(line).to_string());
        }
        if lines.others > 0 {
            table.other_lines(figures(lines.count_of_others), lines.others);
        }
    }
    let of_others = figures(functions.count_of_others);
    table.finish(functions.others, of_others, figures(total))
}
