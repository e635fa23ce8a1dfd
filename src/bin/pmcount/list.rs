//! `pmcount list`: the events of this machine, each one tried.

use std::process::ExitCode;

use pmcount::__program::{
    CatalogueEntry, EventCatalogue, EventCode, NameOrigin, codes, home_cpu,
    is_counted_only_in_regions, is_usage, matches_loosely, reason,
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
    // The kernel sets the PMU up for the first event and tears it down after the last, slowly.
    let _keeps_the_pmu = Counter::builder(Event::CYCLES).open();
    let list = EventList {
        no_vendor_names: catalogue.no_vendor_names,
        events: catalogue.entries.into_iter().map(try_entry).collect(),
    };
    if arguments.json {
        output::print_json("pmcount-list", 1, &list)?;
    } else {
        // Someone who asks for one event wants to see it, be it countable or not.
        print_text(&list.events, arguments.all || list.events.len() == 1)?;
        let lack = list.no_vendor_names.filter(|_| pattern.is_empty());
        lack.into_iter().for_each(output::note);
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

#[derive(Serialize)]
struct EventList {
    no_vendor_names: Option<String>,
    events: Vec<TriedEvent>,
}

#[derive(Serialize)]
struct TriedEvent {
    name: String,
    aliases: Vec<&'static str>,
    kind: NameOrigin,
    description: String,
    countable: bool,
    whole_cpu_only: bool,
    /// Why it cannot be counted. This leaves out the event's name, so that equal reasons compare equal.
    reason: Option<String>,
    scale: f64,
    unit: Option<&'static str>,
    encodings: Vec<EventCode>,
}

fn try_entry(entry: CatalogueEntry) -> TriedEvent {
    let event = entry.event.as_ref().ok().copied();
    let opened = entry.event.and_then(open);
    TriedEvent {
        name: entry.name,
        aliases: entry.aliases,
        kind: entry.origin,
        description: entry.description,
        countable: opened.is_ok(),
        whole_cpu_only: matches!(opened, Ok(Target::Cpu(_))),
        reason: opened.as_ref().err().map(reason),
        scale: event.map_or(1.0, Event::scale),
        unit: event.and_then(Event::scaled_unit),
        encodings: event.map_or(Vec::new(), codes),
    }
}

/// Returns the target on which the event opened.
fn open(event: Event) -> pmcount::Result<Target> {
    // `stat` has a command's usage wherever it can time one.
    let builder = Counter::builder(if is_usage(event) {
        Event::WALL_TIME
    } else {
        event
    });
    if is_counted_only_in_regions(event) {
        return builder.reader().map(|_| Target::ThisThread);
    }
    let open_on = |target| builder.clone().target(target).open().map(|_| target);
    open_on(Target::ThisThread).or_else(|error| open_on(Target::Cpu(home_cpu(event).ok_or(error)?)))
}

fn print_text(rows: &[TriedEvent], all: bool) -> anyhow::Result<()> {
    let mut table =
        Table::new(["event", "kind", "type:config", "counts"].map(|title| (title, Align::Left)));
    let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
    for row in rows {
        let mark = match &row.reason {
            None if row.whole_cpu_only => "[whole CPU only] ".to_owned(),
            None => String::new(),
            Some(reason) => {
                let known = reasons.iter().position(|(known, _)| known == reason);
                let at = known.unwrap_or_else(|| {
                    reasons.push((reason, Vec::new()));
                    reasons.len() - 1
                });
                reasons[at].1.push(&row.name);
                format!("[cannot: {}] ", at + 1)
            }
        };
        if all || row.countable {
            let codes: Vec<String> = row.encodings.iter().map(EventCode::to_string).collect();
            let counts = mark + &description(row);
            let kind = format!("{:?}", row.kind).to_lowercase();
            let cells = [kind, codes.join(" "), counts];
            table.named_row(&row.name, cells);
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

fn description(row: &TriedEvent) -> String {
    let mut text = row.description.clone();
    if !row.aliases.is_empty() {
        text += &format!(" (also {})", row.aliases.join(", "));
    }
    if row.scale != 1.0 || row.unit.is_some() {
        let unit = row.unit.unwrap_or("units");
        text += &format!(" (a count is {:e} {unit})", row.scale);
    }
    text
}
