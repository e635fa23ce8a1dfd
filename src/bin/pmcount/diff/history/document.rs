//! A history as a document.

use std::collections::BTreeSet;

use pmcount::__program::counted;

use super::survey::{Series, Step, Survey};
use crate::diff::row::{Decision, Row};
use crate::diff::view::View;
use crate::diff::{self, functions, source};
use crate::shared::annotation::Annotator;
use crate::shared::comparable::EventKind;
use crate::shared::document::{Align, Document, Element, Table, Text};
use crate::shared::long_text::cut;
use crate::shared::number;
use crate::shared::printer::Medium;

const LONGEST_SUBJECT: usize = 60;
/// The most points that the verdict names, and that get their functions and lines.
pub const MOST_EXPLAINED: usize = 5;

pub fn of(
    survey: &Survey<'_>,
    view: &View,
    medium: Medium,
    annotator: &Annotator,
) -> anyhow::Result<Document> {
    let mut verdict = Some(Text::strong(verdict(survey)));
    let mut document = Document::default();
    if medium == Medium::Markdown {
        document.add(Element::Heading(title(survey)));
        document.0.extend(verdict.take().map(Into::into));
    }
    document.add(points(survey));
    for (event, is_secondary) in &survey.events {
        let (mut table, mut left_out) = (steps_table(Some("name")), 0);
        for (at, series) in survey.benchmarks.iter().enumerate() {
            let has_risen = survey
                .rises
                .iter()
                .any(|it| it.benchmark == at && it.event == event.name);
            if !has_risen && (*is_secondary || table.rows.len() >= view.rows) {
                left_out += 1;
                continue;
            }
            for (row, cells) in step_rows(survey, at, event).enumerate() {
                let name = if row == 0 {
                    Text::code(&series.name)
                } else {
                    Text::default()
                };
                table.row([name].into_iter().chain(cells));
            }
        }
        if !table.rows.is_empty() {
            let rest = (left_out > 0).then(|| format!("{left_out} more not shown."));
            let caption = Text::code(&event.name).and(": the first figure, and each change");
            document.add(table.under(caption).with_lines(rest));
        }
    }
    document.0.extend(verdict.map(Into::into));
    for to in survey
        .culprits()
        .into_iter()
        .take(view.tables.min(MOST_EXPLAINED))
    {
        document.add(Element::Heading(blame(survey, to)));
        survey.explain(to, |comparison| {
            if view.by_function {
                document
                    .0
                    .extend(diff::document::of(comparison, view, Medium::Terminal, annotator).0);
            } else {
                document
                    .0
                    .extend(functions::rises(comparison).take(1).map(Into::into));
                let name = |row: &Row<'_>| Text::code(&row.label);
                document
                    .0
                    .extend(source::worst_rise(comparison, annotator, name));
            }
            Ok(())
        })?;
    }
    Ok(document)
}

pub fn title(survey: &Survey<'_>) -> Text {
    Text::from_to([0, survey.points.len() - 1].map(|at| &*survey.points[at].title))
}

/// It needs no escaping, because it quotes only hashes.
pub fn verdict(survey: &Survey<'_>) -> String {
    let limit = survey.gate.only_limit().map_or("its limit", |it| &it.size);
    let culprits = survey.culprits();
    let name = |at: &usize| {
        let point = &survey.points[*at];
        let is_hash = point.origin.commit.is_some()
            && point
                .title
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || it == '-');
        if is_hash {
            point.title.clone()
        } else {
            format!("run {}", at + 1)
        }
    };
    let mut names = Vec::from_iter(culprits.iter().take(MOST_EXPLAINED).map(name));
    if let more @ 1.. = culprits.len() - names.len() {
        names.push(format!("and {more} more"));
    }
    let finding = match culprits.is_empty() {
        true => format!("no gated figure rose by more than {limit}"),
        false => format!("a figure rose by more than {limit} at {}", names.join(", ")),
    };
    let link = if culprits.is_empty() { "and" } else { "but" };
    match survey.outcome() {
        None => format!("No limit was given, {link} {finding}."),
        Some(Decision::Passed) => format!("Passed: {finding}."),
        Some(Decision::Exceeded) => format!("Failed: {finding}."),
        Some(Decision::Undecided) => {
            "Undecided: too much is missing or differs to check the history.".to_owned()
        }
    }
}

/// A point's hash and subject.
pub fn point_name(survey: &Survey<'_>, at: usize) -> Text {
    let point = &survey.points[at];
    let subject = point.origin.subject.iter().map(|it| {
        Text::from(" (")
            .and(Text::code(cut(it.clone(), LONGEST_SUBJECT)))
            .and(")")
    });
    subject.fold(Text::code(&point.title), Text::and)
}

/// Says what rose at a point, and which other points may share the blame.
pub fn blame(survey: &Survey<'_>, to: usize) -> Text {
    let rises = || survey.rises.iter().filter(|it| it.to == to);
    let benchmarks = BTreeSet::from_iter(rises().map(|it| it.benchmark)).len() as u64;
    let mut text =
        point_name(survey, to).and(format!(": {} rose", counted(benchmarks, "benchmark")));
    // The nearest start is the one that all its rises have in common.
    let nearest = rises()
        .max_by_key(|it| it.from)
        .filter(|it| it.from + 1 < to);
    if let Some(rise) = nearest {
        let cause = match rise.has_crept {
            true => " in small steps since ",
            false => " here, or where there was no figure after ",
        };
        text = text
            .and(cause)
            .and(Text::code(&survey.points[rise.from].title));
    }
    text
}

/// A row for each point.
pub fn points(survey: &Survey<'_>) -> Table {
    let has_subjects = survey.points.iter().any(|it| it.origin.subject.is_some());
    let titles = ["commit", "date"]
        .into_iter()
        .chain(has_subjects.then_some("subject"))
        .chain([""]);
    let mut table = Table::new(titles.map(|it| (it, Align::Left)));
    let mut changed = vec![BTreeSet::new(); survey.points.len()];
    for (event, _) in survey
        .events
        .iter()
        .filter(|(_, is_secondary)| !is_secondary)
    {
        for (at, series) in survey.benchmarks.iter().enumerate() {
            for step in series
                .steps(&event.name)
                .iter()
                .filter(|it| it.change().is_some_and(|it| it != number::whole(0)))
            {
                changed[step.point].insert(at);
            }
        }
    }
    for (at, point) in survey.points.iter().enumerate() {
        let origin = &point.origin;
        let date = origin.committed.as_ref().or(origin.date.as_ref());
        let mut cells = vec![
            Text::code(&point.title),
            date.map_or_else(Text::default, |it| {
                Text::code(String::from_iter(it.chars().take(10)))
            }),
        ];
        let subject = origin
            .subject
            .clone()
            .map(|it| Text::code(cut(it, LONGEST_SUBJECT)));
        cells.extend(has_subjects.then(|| subject.unwrap_or_default()));
        let over = BTreeSet::from_iter(
            survey
                .rises
                .iter()
                .filter(|it| it.to == at)
                .map(|it| it.benchmark),
        );
        let has_no_figure =
            |it: &&Series<'_>| it.results[at].is_some() && it.standing(at) != Some(at);
        let lacking = survey.benchmarks.iter().filter(has_no_figure).count();
        let tallies = [
            (changed[at].len(), "changed"),
            (lacking, "with no figure"),
            (over.len(), "over the limit"),
        ];
        let tallies = tallies
            .iter()
            .filter(|it| it.0 > 0)
            .map(|(number, words)| format!("{number} {words}"));
        let remark = Vec::from_iter(
            point
                .skipped
                .map(|it| format!("skipped: it {it}"))
                .into_iter()
                .chain(tallies),
        )
        .join(", ");
        cells.push(if over.is_empty() {
            remark.into()
        } else {
            Text::strong(remark)
        });
        table.row(cells);
    }
    table
}

pub fn steps_table(first: Option<&str>) -> Table {
    let names = first
        .into_iter()
        .chain(["commit"])
        .map(|it| (it, Align::Left));
    let figures = ["count", "change", "%"].map(|it| (it, Align::Right));
    Table::new(names.chain(figures).chain([("", Align::Left)]))
}

pub fn step_rows<'a>(
    survey: &'a Survey<'_>,
    benchmark: usize,
    event: &'a EventKind,
) -> impl Iterator<Item = Vec<Text>> + 'a {
    survey.benchmarks[benchmark]
        .steps(&event.name)
        .into_iter()
        .map(move |step| {
            let remark = match survey.rise(benchmark, &event.name, step.point) {
                Some(rise) if rise.has_crept => {
                    Text::strong("over the limit, with the steps before it".to_owned())
                }
                Some(_) => Text::strong("over the limit".to_owned()),
                None => Text::default(),
            };
            let title = Text::code(&survey.points[step.point].title);
            [title]
                .into_iter()
                .chain(figures(&step, event))
                .chain([remark])
                .collect()
        })
}

/// The count, the change and the percentage.
pub fn figures(step: &Step, event: &EventKind) -> [Text; 3] {
    let count = step
        .figure
        .as_ref()
        .map_or("no value".to_owned(), |it| number::quantity(it, event.unit));
    let change = step.change().map(|it| number::signed(&it, event.unit));
    let percent = step.percent().as_ref().map(number::signed_percent);
    [
        count,
        change.unwrap_or_default(),
        percent.unwrap_or_default(),
    ]
    .map(Text::from)
}
