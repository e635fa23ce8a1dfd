//! The titles of spans and hits: a label, an optional argument and a meaning.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::streams::{Payload, RawEvent};
use super::strings::{SEPARATOR, Strings};
use crate::profile::error::MeasuremeFlaw as Flaw;
use crate::profile::read::timeline::{Activity, RawArgument, SpanName};

#[derive(Clone, Copy)]
pub struct Title {
    pub name: SpanName,
    pub meaning: Meaning,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Meaning {
    Span(Activity),
    Hit,
    HitCount,
}

impl Meaning {
    fn of(kind: &str) -> Self {
        match kind {
            "QueryCacheHit" => Self::Hit,
            "QueryCacheHitCount" => Self::HitCount,
            "IncrementalLoadResult" => Self::Span(Activity::Loading),
            "IncrementalResultHashing" => Self::Span(Activity::Hashing),
            "QueryBlocked" => Self::Span(Activity::Waiting),
            _ => Self::Span(Activity::Running),
        }
    }
}

/// Numbers the titles and their labels in the order of their first use.
#[derive(Default)]
pub struct Titles {
    list: Vec<Title>,
    by_address: HashMap<(Option<u64>, Meaning), u32>,
    meanings: HashMap<u64, Meaning>,
    labels: HashMap<Box<str>, u32>,
}

impl Titles {
    /// `None` for an event that is neither a span nor a hit.
    pub fn number(&mut self, event: &RawEvent, strings: &mut Strings) -> Result<Option<u32>, Flaw> {
        let meaning = match self.meanings.entry(event.kind_id) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(Meaning::of(&strings.text(event.kind_id)?)),
        };
        let meaning = match (event.payload, meaning) {
            (Payload::Interval(..), Meaning::Span(_))
            | (Payload::Instant(_), Meaning::Hit)
            | (Payload::Integer(_), Meaning::HitCount) => meaning,
            (Payload::Interval(..), _) => Meaning::Span(Activity::Running),
            _ => return Ok(None),
        };
        let key = (strings.address(event.title_id), meaning);
        let number = *self.by_address.entry(key).or_insert(self.list.len() as u32);
        if number as usize == self.list.len() {
            let text = strings.text(event.title_id)?;
            let (label, arguments) = text.split_once(SEPARATOR).unzip();
            let name = SpanName {
                label: self.label(label.unwrap_or(&text)),
                argument: (arguments.map(|it| self.label(&it.replace(SEPARATOR, ", "))))
                    .map(RawArgument::Label),
                under: None,
            };
            self.list.push(Title { name, meaning });
        }
        Ok(Some(number))
    }

    fn label(&mut self, text: &str) -> u32 {
        let next = self.labels.len() as u32;
        *self.labels.entry(text.into()).or_insert(next)
    }

    /// The titles and the labels, each by number.
    pub fn into_lists(self) -> (Vec<Title>, Vec<Box<str>>) {
        let mut labels = vec![Box::default(); self.labels.len()];
        for (text, index) in self.labels {
            labels[index as usize] = text;
        }
        (self.list, labels)
    }
}
