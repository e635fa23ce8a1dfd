//! Saved results as JSON. docs/formats.md lists the fields.

use pmcount::__program::{Origin, failure, origin_of, shortfalls, unit_name};
use pmcount::bench::{self, EventSummary, Summary};
use serde::Serialize;

use super::view::{Largest, ResultsView};
use crate::shared::attribution::{Attributed, SourceLine};
use crate::shared::number::{self, JsonNumber};
use crate::shared::output;

#[derive(Serialize)]
struct ResultsReportJson<'a> {
    results: Vec<ResultJson<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct ResultJson<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    package: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<&'a Origin>,
    runs: u64,
    operations: Option<u64>,
    events: Vec<ResultEventJson<'a>>,
    metrics: Vec<MetricJson<'a>>,
    warnings: Vec<String>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct ResultEventJson<'a> {
    name: &'a str,
    unit: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    mean: Option<JsonNumber>,
    min: Option<JsonNumber>,
    median: Option<JsonNumber>,
    max: Option<JsonNumber>,
    cv: Option<f64>,
    estimated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    functions: Option<LargestJson<FunctionJson<'a>>>,
}

#[derive(Serialize)]
struct MetricJson<'a> {
    name: &'a str,
    value: Option<f64>,
    estimated: bool,
}

#[derive(Serialize)]
struct LargestJson<T> {
    list: Vec<T>,
    others: RemainderJson,
}

#[derive(Serialize)]
struct RemainderJson {
    number: usize,
    count: JsonNumber,
}

#[derive(Serialize)]
struct FunctionJson<'a> {
    name: &'a str,
    count: JsonNumber,
    cpu_dependent: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<JsonNumber>,
    #[serde(skip_serializing_if = "Option::is_none")]
    inclusive: Option<JsonNumber>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<LargestJson<LineJson<'a>>>,
}

#[derive(Serialize)]
struct LineJson<'a> {
    #[serde(flatten)]
    place: SourceLine<'a>,
    count: JsonNumber,
}

pub fn print(results: &[Summary], view: &ResultsView, warnings: &[String]) -> anyhow::Result<()> {
    let results = results.iter().map(|result| entry(result, view)).collect();
    output::print_json(
        "pmcount-results-report",
        1,
        &ResultsReportJson { results, warnings },
    )
}

fn entry<'a>(result: &'a Summary, view: &ResultsView) -> ResultJson<'a> {
    let metrics = result.metrics().iter().map(|metric| MetricJson {
        name: metric.name(),
        value: metric.value(),
        estimated: metric.is_estimate(),
    });
    ResultJson {
        name: result.name(),
        package: result.package(),
        target: result.target(),
        origin: origin_of(result),
        runs: result.runs(),
        operations: result.operations(),
        events: result
            .events()
            .iter()
            .map(|it| event(result, it, view))
            .collect(),
        metrics: metrics.collect(),
        warnings: shortfalls(result).chain(failure(result)).collect(),
        notes: result.notes(),
    }
}

fn event<'a>(result: &Summary, event: &'a EventSummary, view: &ResultsView) -> ResultEventJson<'a> {
    let operations = number::whole(result.operations().unwrap_or(1));
    let divided = |figure: bench::Figure| JsonNumber::of(&(number::of(figure) / &operations));
    ResultEventJson {
        name: event.name(),
        unit: unit_name(event),
        mean: event.mean().map(divided),
        min: event.min().map(divided),
        median: event.median().map(divided),
        max: event.max().map(divided),
        cv: event.cv(),
        estimated: event.estimated_runs() > 0,
        functions: view
            .attribution(result, event)
            .map(|it| functions(&it, view)),
    }
}

fn functions<'a>(
    attribution: &Attributed<'a>,
    view: &ResultsView,
) -> LargestJson<FunctionJson<'a>> {
    let figure = |count| JsonNumber::of(&attribution.per_operation(count));
    list(view.functions(attribution), figure, |function| {
        let lines = Some(view.lines(function)).filter(|it| !it.listed.is_empty());
        FunctionJson {
            name: function.name(),
            count: figure(function.count()),
            cpu_dependent: function.is_cpu_dependent(),
            calls: function.calls().map(figure),
            inclusive: function.inclusive().map(figure),
            lines: lines.map(|lines| {
                list(lines, figure, |line| LineJson {
                    place: SourceLine::of(line),
                    count: figure(line.count()),
                })
            }),
        }
    })
}

fn list<'a, T, U>(
    largest: Largest<'a, T>,
    figure: impl Fn(u64) -> JsonNumber,
    item: impl Fn(&'a T) -> U,
) -> LargestJson<U> {
    LargestJson {
        list: largest.listed.into_iter().map(item).collect(),
        others: RemainderJson {
            number: largest.others,
            count: figure(largest.count_of_others),
        },
    }
}
