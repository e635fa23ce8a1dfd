//! Saved results as a page, with nothing to compare them with.

use pmcount::__program::{counted, failure, shortfalls};
use pmcount::bench::Summary;

use super::document::add_summary;
use crate::shared::annotation::Annotator;
use crate::shared::attribution::Attributed;
use crate::shared::document::{Align, Document, Element, Table, Text};
use crate::shared::page::{FUNCTIONS, Page, Screen, Tone};
use crate::shared::result_names::SharedNames;
use crate::shared::statistic::Statistic;
use crate::shared::{function_table, number};

/// The benchmarks' screens are in the order of the results.
pub fn of(title: &str, results: &[Summary], annotator: &Annotator) -> anyhow::Result<Page> {
    let figures = results.iter().map(|it| it.events().len()).sum();
    let shared = SharedNames::among(results);
    let (mut tables, mut benchmarks) = (Vec::<(&str, Table)>::new(), Vec::new());
    let mut incomplete = 0;
    for (position, result) in results.iter().enumerate() {
        let problems = Vec::from_iter(shortfalls(result).chain(failure(result)));
        incomplete += u64::from(!problems.is_empty());
        let (mut screen, mut summary) = (Screen::default(), Document::default());
        add_summary(&mut summary, result);
        summary.0.into_iter().for_each(|it| screen.add(it));
        screen.add(Element::Remarks("Warnings", problems.clone()));
        for event in result.events() {
            let statistic = Statistic::of(event);
            let figure = statistic.measured(result, event).map(|it| {
                let mark = if event.estimated_runs() > 0 {
                    "≈"
                } else {
                    ""
                };
                format!("{mark}{}", number::quantity(&it.value, event.unit()))
            });
            let at = tables.iter().position(|it| it.0 == event.name());
            let at = at.unwrap_or_else(|| {
                tables.push((event.name(), overview_table()));
                tables.len() - 1
            });
            tables[at].1.row([
                Text::link(shared.name_of(result), position),
                figure.unwrap_or("-".to_owned()).into(),
                statistic.words().into(),
                (problems.first().cloned()).map_or_else(Text::default, Text::strong),
            ]);
            if let Ok(new) = Attributed::of(result, event) {
                let table = function_table::of_one(&new, FUNCTIONS);
                screen.add_functions(event.name(), (None, &new), table, annotator, figures)?;
            }
        }
        screen.add(Element::Remarks("Notes", result.notes().to_vec()));
        benchmarks.push(screen);
    }
    let mut overview = Screen::default();
    for (event, table) in tables {
        overview.add_for(event, table.under(Text::code(event).and(": per operation")));
    }
    overview.add(Element::Remarks("Warnings", annotator.warnings()));
    let all = counted(results.len() as u64, "benchmark");
    let (verdict, tone) = match incomplete {
        0 => (format!("{all}, with no baseline."), Tone::Plain),
        some => (
            format!("{some} of {all} could not be counted in full."),
            Tone::Undecided,
        ),
    };
    Ok(Page {
        title: Text::code(title),
        verdict,
        tone,
        overview,
        benchmarks,
    })
}

fn overview_table() -> Table {
    let (left, right) = (Align::Left, Align::Right);
    Table::new([("name", left), ("count", right), ("of", left), ("", left)])
}
