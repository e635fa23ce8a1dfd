//! The JSON that Bencher and github-action-benchmark read. The value is the figure that `diff`
//! gates, per operation.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::ensure;
use pmcount::__program::unit_name;
use pmcount::Unit;
use pmcount::bench::Figure;
use serde::Serialize;
use serde_json::Number;

use super::results::{ExportedCount, Results};
use crate::shared::escape::trim_proof;
use crate::shared::output;

/// Bencher refuses a whole report that has a longer name, in bytes.
const LONGEST_BENCHMARK: usize = 1024;
const LONGEST_MEASURE: usize = 64;

pub fn write_bencher(results: &Results<'_>, out: &mut dyn Write) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Metric {
        value: Number,
        lower_value: Number,
        upper_value: Number,
    }
    let mut benchmarks = BTreeMap::<String, BTreeMap<String, Metric>>::new();
    for (entry, [value, least, most]) in ranges(results) {
        let (name, measure) = (trim_proof(&entry.name), trim_proof(entry.event.name()));
        for (text, longest) in [(&name, LONGEST_BENCHMARK), (&measure, LONGEST_MEASURE)] {
            ensure!(
                text.len() <= longest,
                "the name `{text:.60}…` is longer than the {longest} bytes that Bencher takes"
            );
        }
        let metric = Metric {
            value,
            lower_value: least,
            upper_value: most,
        };
        benchmarks.entry(name).or_default().insert(measure, metric);
    }
    Ok(output::write_json(out, &benchmarks)?)
}

pub fn write_github(results: &Results<'_>, out: &mut dyn Write) -> anyhow::Result<()> {
    #[derive(Serialize)]
    struct Benchmark {
        name: String,
        unit: String,
        value: Number,
        #[serde(skip_serializing_if = "Option::is_none")]
        range: Option<String>,
    }
    let benchmarks = ranges(results).map(
        |(ExportedCount { name, event, .. }, [value, least, most])| Benchmark {
            // The action tells its series apart by name alone.
            name: match results.has_several_events {
                true => trim_proof(&format!("{name} ({})", event.name())),
                false => trim_proof(name),
            },
            unit: trim_proof(match event.unit() {
                Some(Unit::Count) => event.name(),
                _ => unit_name(event),
            }),
            range: (least != most).then(|| format!("{least} to {most}")),
            value,
        },
    );
    Ok(output::write_json(out, &Vec::from_iter(benchmarks))?)
}

/// Each entry with its value, and its least and greatest figures.
fn ranges<'a>(
    results: &'a Results<'a>,
) -> impl Iterator<Item = (&'a ExportedCount<'a>, [Number; 3])> {
    results.entries.iter().filter_map(|entry| {
        let operations = entry.summary.operations().unwrap_or(1);
        let per_operation = |figure: Figure| match figure.as_u64() {
            Some(whole) if whole.is_multiple_of(operations) => Some((whole / operations).into()),
            _ => Number::from_f64(entry.summary.per_operation(figure)),
        };
        let (least, most) = (entry.event.min()?, entry.event.max()?);
        let value = entry.event.mean().unwrap_or(least);
        let [value, least, most] = [value, least, most].map(per_operation);
        Some((entry, [value?, least?, most?]))
    })
}
