//! The titles of spans and hits: a label, an optional argument and a meaning.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use analyzeme::{LightweightEvent, ProfilingData};

use super::streams::{Shape, Streams};
use super::strings::{SEPARATOR, Strings};
use crate::profile::error::MeasuremeFlaw as Flaw;
use crate::profile::read::timeline::{Activity, RawArgument};

#[derive(Clone, Copy)]
pub struct Title {
    pub label: u32,
    pub argument: Option<RawArgument>,
    pub meaning: Meaning,
}

/// Where a title is first used.
pub struct FirstUse {
    pub event: usize,
    meaning: Meaning,
    /// The text, if it has an empty part or a control character. analyzeme would drop that, and
    /// print a complaint.
    awkward_text: Option<String>,
}

/// Checks the strings that spans and hits use. Gives the title of each such event, as an index into the
/// sources.
pub fn check_titles(
    streams: &Streams,
    strings: &mut Strings<'_>,
) -> Result<(Vec<Option<u32>>, Vec<FirstUse>), Flaw> {
    let (mut title_of_event, mut sources) = (Vec::new(), Vec::new());
    let (mut title_at, mut meaning_of) = (HashMap::new(), HashMap::new());
    for (position, event) in streams.events().enumerate() {
        let meaning = match meaning_of.entry(event.kind_id) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(Meaning::of(&strings.text(event.kind_id)?)),
        };
        let meaning = match (event.shape, meaning) {
            (Shape::Interval, Meaning::Span(_))
            | (Shape::Instant, Meaning::Hit)
            | (Shape::Integer, Meaning::HitCount) => meaning,
            (Shape::Interval, _) => Meaning::Span(Activity::Running),
            _ => {
                title_of_event.push(None);
                continue;
            }
        };
        let title = *title_at
            .entry((strings.address(event.title_id), meaning))
            .or_insert(sources.len() as u32);
        if title as usize == sources.len() {
            let text = strings.text(event.title_id)?;
            let is_control = |c: char| c.is_ascii_control() && !c.is_ascii_whitespace();
            let is_awkward = |part: &str| part.is_empty() || part.contains(is_control);
            sources.push(FirstUse {
                event: position,
                meaning,
                awkward_text: text.split(SEPARATOR).any(is_awkward).then_some(text),
            });
        }
        title_of_event.push(Some(title));
    }
    Ok((title_of_event, sources))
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

#[derive(Default)]
pub struct Labels(HashMap<Box<str>, u32>);

impl Labels {
    pub fn title(
        &mut self,
        data: &ProfilingData,
        event: &LightweightEvent,
        source: FirstUse,
    ) -> Title {
        let (label, arguments) = match &source.awkward_text {
            Some(text) => {
                let mut parts = text.split(SEPARATOR).map(Into::into);
                (parts.next().unwrap_or_default(), parts.collect())
            }
            None => {
                let event = data.to_full_event(event);
                (event.label, event.additional_data)
            }
        };
        Title {
            label: self.index(&label),
            meaning: source.meaning,
            argument: (!arguments.is_empty())
                .then(|| RawArgument::Label(self.index(&arguments.join(", ")))),
        }
    }

    fn index(&mut self, text: &str) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(text.into()).or_insert(next)
    }

    pub fn into_list(self) -> Vec<Box<str>> {
        let mut list = vec![Box::default(); self.0.len()];
        for (text, index) in self.0 {
            list[index as usize] = text;
        }
        list
    }
}
