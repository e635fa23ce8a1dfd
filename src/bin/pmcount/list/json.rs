//! The list for programs.

use pmcount::__program::{Code, Origin};
use serde::Serialize;

use super::trial::{Reach, Row};
use crate::shared::output;

#[derive(Serialize)]
struct List<'a> {
    no_vendor_names: Option<&'a str>,
    events: Vec<Listed<'a>>,
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    aliases: &'a [&'a str],
    kind: Origin,
    description: &'a str,
    countable: bool,
    whole_cpu_only: bool,
    reason: Option<&'a String>,
    scale: f64,
    unit: Option<&'a str>,
    encodings: Vec<Encoding>,
}

/// The words are hex strings, because many readers of JSON round large numbers.
#[derive(Serialize)]
struct Encoding {
    r#type: u32,
    config: String,
    config1: String,
    config2: String,
    config3: String,
    flags: Vec<&'static str>,
}

fn encoding(code: &Code) -> Encoding {
    let [config, config1, config2, config3] = code.config.map(|word| format!("{word:#x}"));
    let flags = code.bits.into_iter().flatten().collect();
    Encoding {
        r#type: code.pmu_type,
        config,
        config1,
        config2,
        config3,
        flags,
    }
}

fn listed(row: &Row) -> Listed<'_> {
    let event = row.entry.event.as_ref().ok();
    Listed {
        name: &row.entry.name,
        aliases: &row.entry.aliases,
        kind: row.entry.origin,
        description: &row.entry.description,
        countable: row.countable.is_ok(),
        whole_cpu_only: row.countable == Ok(Reach::WholeCpu),
        reason: row.countable.as_ref().err(),
        scale: event.map_or(1.0, |event| event.scale()),
        unit: event.and_then(|event| event.scaled_unit()),
        encodings: row.codes.iter().map(encoding).collect(),
    }
}

pub fn print_json(rows: &[Row], no_vendor_names: Option<&str>) -> anyhow::Result<()> {
    let events = rows.iter().map(listed).collect();
    let list = List {
        no_vendor_names,
        events,
    };
    output::print_json("pmcount-list", 1, &list)
}
