//! A history as a page.

use std::collections::{BTreeMap, BTreeSet};

use num_traits::Signed;

use super::document::{self, MOST_EXPLAINED};
use super::survey::{Series, Step, Survey};
use crate::diff::page::{benchmark, tone};
use crate::diff::row::Row;
use crate::diff::source;
use crate::shared::annotation::Annotator;
use crate::shared::comparable::EventKind;
use crate::shared::document::{Align, Curve, Element, Plot, Table, Text};
use crate::shared::history::Point;
use crate::shared::number::{self, Number};
use crate::shared::page::{Page, Screen};

/// The overview's plot has a colour for each.
const MOST_CURVES: usize = 5;

/// The benchmarks' screens are in the order of the survey's.
pub fn of(survey: &Survey<'_>, annotator: &Annotator) -> anyhow::Result<Page> {
    let mut screens = Vec::from_iter((0..survey.benchmarks.len()).map(|at| screen_of(survey, at)));
    let mut overview = Screen::default();
    for (event, _) in &survey.events {
        overview.add_for(&event.name, Element::Plot(largest_moves(survey, event)));
    }

    let positions =
        BTreeMap::from_iter(survey.benchmarks.iter().map(|it| it.name.as_str()).zip(0..));
    let name = |row: &Row<'_>| match positions.get(&*row.label) {
        Some(position) => Text::link(&row.label, *position),
        None => Text::code(&row.label),
    };
    let mut explained = BTreeMap::<usize, BTreeSet<usize>>::new();
    for at in 0..survey.benchmarks.len() {
        for point in points_to_explain(survey, at) {
            explained.entry(point).or_default().insert(at);
        }
    }
    let figures = explained.values().map(BTreeSet::len).sum::<usize>() * survey.events.len();
    let culprits = Vec::from_iter(survey.culprits().into_iter().take(MOST_EXPLAINED));
    for (to, benchmarks) in explained {
        // The survey has warned of a point that cannot be compared.
        let _ = survey.explain(to, |comparison| {
            if culprits.contains(&to) {
                overview.add(Element::Heading(document::blame(survey, to)));
                source::worst_rise(comparison, annotator, name)
                    .into_iter()
                    .for_each(|it| overview.add(it));
            }
            let mut rows = BTreeMap::<_, Vec<_>>::new();
            for (section, row) in comparison.rows() {
                rows.entry(&row.label).or_default().push((section, row));
            }
            for at in benchmarks {
                if let Some(rows) = rows.get(&survey.benchmarks[at].name) {
                    let heading = Text::from("At ").and(document::point_name(survey, to));
                    screens[at].append(benchmark(comparison, heading, rows, annotator, figures)?);
                }
            }
            Ok(())
        });
    }
    overview.add(Element::Heading("Benchmarks".into()));
    for (event, _) in &survey.events {
        overview.add_for(&event.name, benchmarks_table(survey, event));
    }
    overview.add(Element::Heading("Commits".into()));
    overview.add(document::points(survey));
    let warnings = [survey.warnings.clone(), annotator.warnings()].concat();
    overview.add(Element::Remarks("Warnings", warnings));
    Ok(Page {
        title: document::title(survey),
        verdict: document::verdict(survey),
        tone: tone(survey.outcome()),
        overview,
        benchmarks: screens,
    })
}

/// Those at which a benchmark rose or, with none, the one that changed it most, or else the last.
fn points_to_explain(survey: &Survey<'_>, benchmark: usize) -> BTreeSet<usize> {
    let rises = survey.rises.iter().filter(|it| it.benchmark == benchmark);
    let points = BTreeSet::from_iter(rises.map(|it| it.to));
    if !points.is_empty() {
        return points.into_iter().take(MOST_EXPLAINED).collect();
    }
    let steps = (survey.events.iter().take(1))
        .flat_map(|(event, _)| survey.benchmarks[benchmark].steps(&event.name));
    let sizes = steps.filter_map(|it| Some((it.change()?.abs(), it.point)));
    BTreeSet::from([sizes.max().map_or(survey.points.len() - 1, |it| it.1)])
}

fn screen_of(survey: &Survey<'_>, benchmark: usize) -> Screen {
    let mut screen = Screen::default();
    screen.add(Element::Heading(Text::code(
        &survey.benchmarks[benchmark].name,
    )));
    for (event, _) in &survey.events {
        screen.add_for(
            &event.name,
            Element::Plot(plot(survey, event, &[benchmark], false)),
        );
        let mut table = document::steps_table(None);
        table
            .rows
            .extend(document::step_rows(survey, benchmark, event));
        screen.add_for(&event.name, table);
    }
    screen
}

/// From the first figure to the last.
fn whole_step(series: &Series<'_>, event: &EventKind) -> Step {
    let steps = series.steps(&event.name);
    Step {
        point: series.results.len() - 1,
        figure: steps.last().and_then(|it| it.figure.clone()),
        earlier: steps.into_iter().find_map(|it| it.figure),
    }
}

/// The benchmarks that rose past a limit come first, and then those that moved most.
fn ranked(survey: &Survey<'_>, event: &EventKind) -> Vec<usize> {
    let has_risen = BTreeSet::from_iter(
        survey
            .rises
            .iter()
            .filter(|it| it.event == event.name)
            .map(|it| it.benchmark),
    );
    let mut order = Vec::from_iter(0..survey.benchmarks.len());
    order.sort_by_cached_key(|at| {
        let size = whole_step(&survey.benchmarks[*at], event)
            .percent()
            .as_ref()
            .map(Number::abs);
        std::cmp::Reverse((has_risen.contains(at), size))
    });
    order
}

fn largest_moves(survey: &Survey<'_>, event: &EventKind) -> Plot {
    let mut order = ranked(survey, event);
    // Those that never moved would hide each other, so they are drawn only if none did.
    let has_moved = |at: &usize| survey.benchmarks[*at].steps(&event.name).len() > 1;
    if order.iter().any(has_moved) {
        order.retain(has_moved);
    }
    order.truncate(MOST_CURVES);
    plot(survey, event, &order, true)
}

fn plot(survey: &Survey<'_>, event: &EventKind, benchmarks: &[usize], is_relative: bool) -> Plot {
    let points = 0..survey.points.len();
    let curve = |&at: &usize| {
        let series = &survey.benchmarks[at];
        let figure = |point| {
            series
                .figure(point, &event.name)
                .as_ref()
                .map(number::approximate)
        };
        let rises = survey
            .rises
            .iter()
            .filter(|it| it.benchmark == at && it.event == event.name);
        Curve {
            name: Text::link(&series.name, at),
            figures: points.clone().map(figure).collect(),
            marked: rises.map(|it| it.to).collect(),
        }
    };
    let label = |point: &Point| {
        [
            point.title.clone(),
            point.origin.subject.clone().unwrap_or_default(),
        ]
    };
    Plot {
        points: survey.points.iter().map(label).collect(),
        curves: benchmarks.iter().map(curve).collect(),
        is_relative,
    }
}

fn benchmarks_table(survey: &Survey<'_>, event: &EventKind) -> Table {
    let figures = ["first", "last", "change", "%"].map(|it| (it, Align::Right));
    let columns = [("name", Align::Left)].into_iter().chain(figures);
    let mut table = Table::new(columns.chain([("over the limit at", Align::Left)]));
    for at in ranked(survey, event) {
        let series = &survey.benchmarks[at];
        let step = whole_step(series, event);
        let first = step
            .earlier
            .as_ref()
            .map_or("-".to_owned(), |it| number::quantity(it, event.unit));
        let rises = survey
            .rises
            .iter()
            .filter(|it| it.benchmark == at && it.event == event.name);
        let culprits = Vec::from_iter(rises.map(|it| survey.points[it.to].title.as_str()));
        let cells = [Text::link(&series.name, at), first.into()].into_iter();
        table.row(
            cells
                .chain(document::figures(&step, event))
                .chain([Text::strong(culprits.join(", "))]),
        );
    }
    table
}
