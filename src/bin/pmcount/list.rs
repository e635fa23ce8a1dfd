//! `pmcount list`: the events of this machine, each one tried.

use std::process::ExitCode;

use pmcount::__program::{
    CatalogueEntry, EventCatalogue, EventCode, NameOrigin, codes, is_counted_only_in_regions,
    is_usage, matches_loosely, reason,
};
use pmcount::{Counter, Event, Target};
use serde::Serialize;

use crate::shared::attribution::some_of;
use crate::shared::document::{Align, Document, Passage, Table, Text};
use crate::shared::output;
use crate::shared::printer::Medium;

/// Show the events that can be counted here
#[derive(clap::Args)]
pub struct ListArguments {
    /// Part of a name in any case, with `*` for any text; or a whole event, to see its code
    pattern: Option<String>,
    /// Also show the events that cannot be counted, and why
    #[arg(long)]
    all: bool,
    /// Print JSON, with every event that matches
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: ListArguments) -> anyhow::Result<ExitCode> {
    let pattern = arguments.pattern.as_deref().unwrap_or_default().trim();
    let anywhere = format!("*{pattern}*");
    let mut catalogue = EventCatalogue::new(|name| matches_loosely(&anywhere, name));
    if catalogue.entries.is_empty() {
        catalogue.entries.push(spelled_out(pattern)?);
    }
    let rows = try_all(catalogue.entries, &catalogue.home_cpus);
    let no_vendor_names = catalogue.no_vendor_names.as_deref();
    if arguments.json {
        print_json(&rows, no_vendor_names)?;
    } else {
        // Someone who asks for one event wants to see it, be it countable or not.
        print_text(&rows, arguments.all || rows.len() == 1)?;
        no_vendor_names
            .filter(|_| pattern.is_empty())
            .into_iter()
            .for_each(output::note);
    }
    Ok(ExitCode::SUCCESS)
}

fn spelled_out(pattern: &str) -> anyhow::Result<CatalogueEntry> {
    let event: Event = pattern
        .parse()
        .map_err(|error| anyhow::anyhow!("no listed name matches; {error}"))?;
    Ok(CatalogueEntry {
        name: event.to_string(),
        aliases: Vec::new(),
        origin: NameOrigin::Custom,
        description: String::new(),
        event: Ok(event),
    })
}

struct TriedEvent {
    entry: CatalogueEntry,
    codes: Vec<EventCode>,
    /// Where the event can be counted, or why it cannot. The reason leaves out the event's name, so
    /// that equal reasons compare equal.
    countable: Result<CountableOn, String>,
}

#[derive(Clone, Copy, PartialEq)]
enum CountableOn {
    Thread,
    WholeCpu,
}

fn try_all(entries: Vec<CatalogueEntry>, home_cpus: &[(u32, u32)]) -> Vec<TriedEvent> {
    // The kernel sets the PMU up for the first event and tears it down after the last, slowly.
    let _keeps_the_pmu = Counter::builder(Event::CYCLES).open();
    let row = |entry: CatalogueEntry| {
        let codes = entry
            .event
            .as_ref()
            .map_or(Vec::new(), |event| codes(*event));
        let home = home_cpus
            .iter()
            .find(|(pmu, _)| codes.iter().any(|code| code.pmu_type == *pmu));
        let opened = entry
            .event
            .clone()
            .and_then(|event| open(event, home.map(|&(_, cpu)| cpu)));
        let countable = opened.map_err(|error| reason(&error));
        TriedEvent {
            entry,
            codes,
            countable,
        }
    };
    entries.into_iter().map(row).collect()
}

fn open(event: Event, home_cpu: Option<u32>) -> pmcount::Result<CountableOn> {
    // `stat` has a command's usage wherever it can time one.
    let builder = Counter::builder(if is_usage(event) {
        Event::WALL_TIME
    } else {
        event
    });
    if is_counted_only_in_regions(event) {
        return builder.reader().map(|_| CountableOn::Thread);
    }
    match (builder.clone().open(), home_cpu) {
        (Err(_), Some(cpu)) => builder
            .target(Target::Cpu(cpu))
            .open()
            .map(|_| CountableOn::WholeCpu),
        (outcome, _) => outcome.map(|_| CountableOn::Thread),
    }
}

fn print_text(rows: &[TriedEvent], all: bool) -> anyhow::Result<()> {
    let mut table =
        Table::new(["event", "kind", "type:config", "counts"].map(|title| (title, Align::Left)));
    let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
    for row in rows {
        let mark = match &row.countable {
            Ok(CountableOn::Thread) => String::new(),
            Ok(CountableOn::WholeCpu) => "[whole CPU only] ".to_owned(),
            Err(reason) => {
                let known = reasons.iter().position(|(known, _)| known == reason);
                let at = known.unwrap_or_else(|| {
                    reasons.push((reason, Vec::new()));
                    reasons.len() - 1
                });
                reasons[at].1.push(&row.entry.name);
                format!("[cannot: {}] ", at + 1)
            }
        };
        if all || row.countable.is_ok() {
            let codes: Vec<String> = row.codes.iter().map(code).collect();
            let counts = mark + &description(row);
            let kind = format!("{:?}", row.entry.origin).to_lowercase();
            let cells = [kind, codes.join(" "), counts];
            table.named_row(&row.entry.name, cells);
        }
    }
    let mut document = Document::default();
    if !table.rows.is_empty() {
        document.add(table);
    }
    if !reasons.is_empty() {
        let lines = reasons.iter().zip(1..).map(|((reason, names), number)| {
            Text::from(format!(
                "[{number}] Cannot count {}: {reason}",
                some_of(names)
            ))
        });
        let hint = (!all).then_some("`--all` lists them.");
        document.add(Passage::default().with_lines(lines).with_lines(hint));
    }
    Medium::Terminal.print(&document)
}

fn code(code: &EventCode) -> String {
    let further = code
        .config
        .iter()
        .enumerate()
        .skip(1)
        .filter(|(_, word)| **word != 0);
    let further: String = further
        .map(|(at, word)| format!(",config{at}={word:#x}"))
        .collect();
    format!("{}:{:#x}{further}", code.pmu_type, code.config[0])
}

fn description(row: &TriedEvent) -> String {
    let mut text = row.entry.description.clone();
    if !row.entry.aliases.is_empty() {
        text += &format!(" (also {})", row.entry.aliases.join(", "));
    }
    if let Ok(event) = row.entry.event
        && (event.scale() != 1.0 || event.scaled_unit().is_some())
    {
        let unit = event.scaled_unit().unwrap_or("units");
        text += &format!(" (a count is {:e} {unit})", event.scale());
    }
    text
}

#[derive(Serialize)]
struct EventListJson<'a> {
    no_vendor_names: Option<&'a str>,
    events: Vec<ListedEventJson<'a>>,
}

#[derive(Serialize)]
struct ListedEventJson<'a> {
    name: &'a str,
    aliases: &'a [&'a str],
    kind: NameOrigin,
    description: &'a str,
    countable: bool,
    whole_cpu_only: bool,
    reason: Option<&'a String>,
    scale: f64,
    unit: Option<&'a str>,
    encodings: Vec<EncodingJson>,
}

/// The words are hex strings, because many readers of JSON round large numbers.
#[derive(Serialize)]
struct EncodingJson {
    r#type: u32,
    config: String,
    config1: String,
    config2: String,
    config3: String,
    flags: Vec<&'static str>,
}

fn encoding(code: &EventCode) -> EncodingJson {
    let [config, config1, config2, config3] = code.config.map(|word| format!("{word:#x}"));
    let flags = code.bits.into_iter().flatten().collect();
    EncodingJson {
        r#type: code.pmu_type,
        config,
        config1,
        config2,
        config3,
        flags,
    }
}

fn listed(row: &TriedEvent) -> ListedEventJson<'_> {
    let event = row.entry.event.as_ref().ok();
    ListedEventJson {
        name: &row.entry.name,
        aliases: &row.entry.aliases,
        kind: row.entry.origin,
        description: &row.entry.description,
        countable: row.countable.is_ok(),
        whole_cpu_only: row.countable == Ok(CountableOn::WholeCpu),
        reason: row.countable.as_ref().err(),
        scale: event.map_or(1.0, |event| event.scale()),
        unit: event.and_then(|event| event.scaled_unit()),
        encodings: row.codes.iter().map(encoding).collect(),
    }
}

fn print_json(rows: &[TriedEvent], no_vendor_names: Option<&str>) -> anyhow::Result<()> {
    let events = rows.iter().map(listed).collect();
    let list = EventListJson {
        no_vendor_names,
        events,
    };
    output::print_json("pmcount-list", 1, &list)
}
