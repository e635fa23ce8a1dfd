//! The titles of spans: a label, an optional argument and an activity.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use analyzeme::{LightweightEvent, ProfilingData};

use super::streams::Streams;
use super::strings::{SEPARATOR, Strings};
use crate::profile::error::MeasuremeFlaw as Flaw;
use crate::profile::read::timeline::{Activity, RawArgument};

#[derive(Clone, Copy)]
pub struct Title {
    pub label: u32,
    pub argument: Option<RawArgument>,
    pub activity: Activity,
}

/// Where a title is first used.
pub struct FirstUse {
    pub event: usize,
    activity: Activity,
    /// The text, if it has an empty part or a control character. analyzeme would drop that, and
    /// print a complaint.
    awkward_text: Option<String>,
}

/// Checks the strings that spans use. Gives each span's title, as an index into the sources.
pub fn check_titles(
    streams: &Streams,
    strings: &mut Strings<'_>,
) -> Result<(Vec<u32>, Vec<FirstUse>), Flaw> {
    let (mut title_of_span, mut sources) = (Vec::new(), Vec::new());
    let (mut title_at, mut activity_of) = (HashMap::new(), HashMap::new());
    for span in streams.spans() {
        let address = strings.address(span.title_id);
        let activity = match activity_of.entry(span.kind_id) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(activity(&strings.text(span.kind_id)?)),
        };
        let title = *title_at
            .entry((address, activity))
            .or_insert(sources.len() as u32);
        if title as usize == sources.len() {
            let text = strings.text(span.title_id)?;
            let is_control = |c: char| c.is_ascii_control() && !c.is_ascii_whitespace();
            let is_awkward = |part: &str| part.is_empty() || part.contains(is_control);
            sources.push(FirstUse {
                event: span.event,
                activity,
                awkward_text: text.split(SEPARATOR).any(is_awkward).then_some(text),
            });
        }
        title_of_span.push(title);
    }
    Ok((title_of_span, sources))
}

fn activity(kind: &str) -> Activity {
    match kind {
        "IncrementalLoadResult" => Activity::Loading,
        "IncrementalResultHashing" => Activity::Hashing,
        "QueryBlocked" => Activity::Waiting,
        _ => Activity::Running,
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
            activity: source.activity,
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
