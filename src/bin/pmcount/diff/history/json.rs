//! A history as JSON. docs/formats.md lists the fields.

use serde_json::{Value, json};

use super::survey::Survey;
use crate::shared::number::JsonNumber;
use crate::shared::output;

pub fn print(survey: &Survey<'_>) -> anyhow::Result<()> {
    let points = (survey.points.iter())
        .map(|it| json!({"title": it.title, "origin": it.origin, "skipped": it.skipped}));
    let mut series = Vec::new();
    for benchmark in &survey.benchmarks {
        for (event, _) in &survey.events {
            let figure = |at| {
                benchmark
                    .figure(at, &event.name)
                    .as_ref()
                    .map(JsonNumber::of)
            };
            let figures = Vec::from_iter((0..survey.points.len()).map(figure));
            series.push(json!({"name": benchmark.name, "event": event.name, "figures": figures}));
        }
    }
    let rises = survey.rises.iter().map(|it| {
        let name = &survey.benchmarks[it.benchmark].name;
        json!({"name": name, "event": it.event, "from": it.from, "to": it.to})
    });
    let body = json!({
        "points": Value::from_iter(points),
        "series": series,
        "rises": Value::from_iter(rises),
        "outcome": survey.outcome(),
        "warnings": survey.warnings,
    });
    output::print_json("pmcount-history", 1, &body)
}
