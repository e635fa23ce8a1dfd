//! The JSON that says what was counted.

use serde::Deserialize;

use crate::event::Unit;
use crate::profile::error::MeasuremeFlaw as Flaw;
use crate::profile::read::timeline::{Catalogue, EventInfo, Warning};

#[derive(Deserialize)]
pub struct Metadata {
    process_id: u32,
    /// Absent in files from before measureme had any counter but the clock.
    counter: Option<Counter>,
    /// Only `pmcount export` writes these.
    #[serde(default)]
    caveats: Vec<String>,
    #[serde(default)]
    cut_short: bool,
}

#[derive(Deserialize)]
struct Counter {
    name: String,
    /// Names, and how many counts make one of each.
    units: Vec<(String, u64)>,
}

impl Metadata {
    pub fn parse(text: &str) -> Result<Self, Flaw> {
        // The command line is escaped as in Rust, and JSON has neither `\'` nor `\u{e9}`.
        let pieces = text.split(r"\\");
        let pieces = pieces.map(|piece| piece.replace(r"\'", "'").replace(r"\u{", "u{"));
        serde_json::from_str(&pieces.collect::<Vec<_>>().join(r"\\")).map_err(|_| Flaw::Metadata)
    }

    pub fn into_catalogue(self) -> Catalogue {
        let is_nanosecond = |(name, counts): &(String, u64)| name == "ns" && *counts == 1;
        let (name, unit) = match self.counter {
            None => ("wall-time".to_owned(), Unit::Nanoseconds),
            Some(Counter { name, units }) if units.iter().any(is_nanosecond) => {
                (name, Unit::Nanoseconds)
            }
            Some(Counter { name, .. }) => (name, Unit::Count),
        };
        Catalogue {
            events: vec![EventInfo {
                name,
                unit,
                path: "measureme".to_owned(),
                is_corrected: false,
            }],
            cpu: "an unknown CPU".to_owned(),
            process_id: self.process_id,
            caveats: self.caveats,
            warnings: Vec::from_iter(self.cut_short.then_some(Warning::CutShort)),
            ..Catalogue::default()
        }
    }
}
