//! `pmcount list`: the events of this machine, each one tried.

mod json;
mod text;
mod trial;

use std::process::ExitCode;

use pmcount::__program::{Catalogue, Entry, Origin, matches_loosely};
use pmcount::Event;

use crate::shared::output;

/// Show the events that can be counted here
#[derive(clap::Args)]
pub struct Arguments {
    /// Part of a name in any case, with `*` for any text; or a whole event, to see its code
    pattern: Option<String>,
    /// Also show the events that cannot be counted, and why
    #[arg(long)]
    all: bool,
    /// Print JSON, with every event that matches
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let pattern = arguments.pattern.as_deref().unwrap_or_default().trim();
    let anywhere = format!("*{pattern}*");
    let mut catalogue = Catalogue::new(|name| matches_loosely(&anywhere, name));
    if catalogue.entries.is_empty() {
        catalogue.entries.push(spelled_out(pattern)?);
    }
    let rows = trial::try_all(catalogue.entries, &catalogue.home_cpus);
    let no_vendor_names = catalogue.no_vendor_names.as_deref();
    if arguments.json {
        json::print_json(&rows, no_vendor_names)?;
    } else {
        // Someone who asks for one event wants to see it, be it countable or not.
        text::print_text(&rows, arguments.all || rows.len() == 1)?;
        no_vendor_names
            .filter(|_| pattern.is_empty())
            .into_iter()
            .for_each(output::note);
    }
    Ok(ExitCode::SUCCESS)
}

fn spelled_out(pattern: &str) -> anyhow::Result<Entry> {
    let event: Event = pattern
        .parse()
        .map_err(|error| anyhow::anyhow!("no listed name matches; {error}"))?;
    Ok(Entry {
        name: event.to_string(),
        aliases: Vec::new(),
        origin: Origin::Custom,
        description: String::new(),
        event: Ok(event),
    })
}
