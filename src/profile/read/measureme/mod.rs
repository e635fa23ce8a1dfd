//! measureme's `.mm_profdata`, which rustc's `-Zself-profile` writes, as a timeline.
//!
//! The format is read here because analyzeme trusts a file: on damage it panics, prints or recurses
//! without end. The tests compare the two readers.

mod streams;
mod strings;
mod titles;

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use serde::Deserialize;

use super::timeline::{Catalogue, SpanAction, Step, ThreadInfo, Timeline, Warning};
use crate::error::{Error, Result};
use crate::event::Unit;
use crate::profile::error::MeasuremeFlaw as Flaw;
use crate::profile::format::{EventInfo, Header};
use streams::{Payload, Streams};
use strings::Strings;
use titles::{Meaning, Title, Titles};

/// Turns measureme's intervals into nested beginnings and ends.
pub struct Import {
    name: String,
    /// The boundaries that are yet to be given, with the last one first.
    boundaries: Vec<ImportedBoundary>,
    titles: Vec<Title>,
    threads: Vec<ImportedThread>,
    last_reading: Option<u64>,
}

#[derive(Clone, Copy)]
struct ImportedBoundary {
    /// The counter's reading or, for a count of hits, their number.
    reading: u64,
    thread_id: u32,
    /// An index into the titles for a hit or where a span begins, and `None` where one ends.
    title: Option<u32>,
}

#[derive(Default)]
struct ImportedThread {
    reading: Option<u64>,
    begun: u64,
}

#[derive(Clone, Copy)]
struct ImportedSpan {
    start: u64,
    end: u64,
    title: u32,
}

impl Import {
    /// Reads all of `source`, which is just past the file's magic number.
    pub fn open(source: impl Read, name: String) -> Result<(Self, Catalogue)> {
        let streams = Streams::read(source, &name)?;
        Self::decode(&streams, &name).map_err(|flaw| flaw.of(&name))
    }

    fn decode(streams: &Streams, name: &str) -> Result<(Self, Catalogue), Flaw> {
        let mut strings = Strings::new(streams);
        let mut catalogue = ImportedMetadata::parse(&strings.metadata()?)?.into_catalogue();
        let mut titles = Titles::default();
        let title_of_event = (streams
            .events()
            .map(|event| titles.number(&event, &mut strings)))
        .collect::<Result<Vec<_>, _>>()?;
        let (titles, labels) = titles.into_lists();
        catalogue.labels = labels;

        let mut import = Self {
            name: name.to_owned(),
            boundaries: Vec::with_capacity(2 * title_of_event.len()),
            titles,
            threads: Vec::new(),
            last_reading: None,
        };
        import.nest(streams, title_of_event, &mut catalogue)?;
        // rustc names its queries as it exits, but leaves a few unnamed in a whole file too.
        if streams.ends_abruptly() && import.has_unnamed_span(&catalogue) {
            catalogue.warnings.push(Warning::CutShort);
        }
        Ok((import, catalogue))
    }

    /// Spans are stored as they end. Going backwards, as analyzeme does, each is a child of the
    /// nearest one that contains it.
    fn nest(
        &mut self,
        streams: &Streams,
        title_of_event: Vec<Option<u32>>,
        catalogue: &mut Catalogue,
    ) -> Result<(), Flaw> {
        let mut stacks = BTreeMap::<u32, Vec<ImportedSpan>>::new();
        let mut overlaps = 0_u64;
        let beginning = |span: ImportedSpan, thread_id| ImportedBoundary {
            reading: span.start,
            thread_id,
            title: Some(span.title),
        };
        // rustc can record the same hits both as a number and singly, which tells more.
        let placed: HashSet<u32> = (self.titles.iter())
            .filter_map(|title| (title.meaning == Meaning::Hit).then_some(title.name.label))
            .collect();
        for (event, title) in streams.events().rev().zip(title_of_event.into_iter().rev()) {
            let Some(title) = title else { continue };
            let (Title { name, meaning }, thread_id) =
                (self.titles[title as usize], event.thread_id);
            let hit = |reading| ImportedBoundary {
                reading,
                thread_id,
                title: Some(title),
            };
            let (start, end) = match event.payload {
                Payload::Interval(start, end) => (start, end),
                Payload::Instant(at) => (at, at),
                Payload::Integer(_) if placed.contains(&name.label) => continue,
                Payload::Integer(hits) => {
                    stacks.entry(thread_id).or_default();
                    self.boundaries.push(hit(hits));
                    continue;
                }
            };
            if end < start {
                return Err(Flaw::Backwards);
            }
            let stack = stacks.entry(thread_id).or_default();
            let mut is_overlapping = false;
            while let Some(later) = stack.pop_if(|later| start < later.start || later.end < end) {
                is_overlapping |= later.start < end;
                self.boundaries.push(beginning(later, thread_id));
            }
            if meaning == Meaning::Hit {
                self.boundaries.push(hit(start));
                continue;
            }
            overlaps += u64::from(is_overlapping);
            self.boundaries.push(ImportedBoundary {
                reading: end,
                thread_id,
                title: None,
            });
            stack.push(ImportedSpan { start, end, title });
        }
        for (id, stack) in stacks {
            let beginnings = stack.into_iter().rev().map(|span| beginning(span, id));
            self.boundaries.extend(beginnings);
            self.threads.push(ImportedThread::default());
            catalogue.threads.push(ThreadInfo {
                id,
                name: None,
                overhead: Vec::new(),
            });
        }
        if overlaps > 0 {
            catalogue.header.caveats.push(format!(
                "spans that overlap another of their thread without nesting: {overlaps}; what \
                 they share counts twice"
            ));
        }
        Ok(())
    }

    fn has_unnamed_span(&self, catalogue: &Catalogue) -> bool {
        (self.titles.iter())
            .filter(|title| matches!(title.meaning, Meaning::Span(_)))
            .any(|title| *catalogue.labels[title.name.label as usize] == *strings::UNKNOWN)
    }
}

impl Timeline for Import {
    fn next_step(
        &mut self,
        catalogue: &mut Catalogue,
        interval: &mut [Option<u64>],
    ) -> Result<Option<Step>> {
        let Some(boundary) = self.boundaries.pop() else {
            return Ok(None);
        };
        let thread = catalogue
            .threads
            .partition_point(|thread| thread.id < boundary.thread_id);
        let title = boundary.title.map(|title| self.titles[title as usize]);
        let title = title.map(|it| (it.meaning, it.name));
        if let Some((Meaning::HitCount, name)) = title {
            self.last_reading = None;
            interval.fill(Some(0));
            return Ok(Some((thread, SpanAction::HitCount(name, boundary.reading))));
        }
        self.last_reading = Some(boundary.reading);
        let state = &mut self.threads[thread];
        let previous = state.reading.replace(boundary.reading);
        interval.fill(previous.map(|previous| boundary.reading.saturating_sub(previous)));
        let action = match title {
            Some((Meaning::Span(activity), name)) => {
                state.begun += 1;
                SpanAction::Begin(state.begun, activity, name)
            }
            Some((_, name)) => SpanAction::Hit(name),
            None => SpanAction::End(None),
        };
        Ok(Some((thread, action)))
    }

    fn raw_reading(&self, event: usize) -> Option<u64> {
        self.last_reading.filter(|_| event == 0)
    }

    fn unmatched_end(&self) -> Error {
        Flaw::Backwards.of(&self.name)
    }
}

/// The JSON that says what was counted.
#[derive(Deserialize)]
struct ImportedMetadata {
    process_id: u32,
    /// Absent in files from before measureme had any counter but the clock.
    counter: Option<ImportedCounter>,
    /// Only `pmcount export` writes this field and the next.
    #[serde(default)]
    caveats: Vec<String>,
    #[serde(default)]
    cut_short: bool,
}

#[derive(Deserialize)]
struct ImportedCounter {
    name: String,
    /// Names, and how many counts make one of each.
    units: Vec<(String, u64)>,
}

impl ImportedMetadata {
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
            Some(ImportedCounter { name, units }) if units.iter().any(is_nanosecond) => {
                (name, Unit::Nanoseconds)
            }
            Some(ImportedCounter { name, .. }) => (name, Unit::Count),
        };
        let event = EventInfo {
            name,
            unit,
            path: "measureme".to_owned(),
            is_corrected: false,
            is_interruptible: false,
        };
        Catalogue {
            header: Header {
                pid: self.process_id,
                key: 0,
                cpu: "an unknown CPU".to_owned(),
                events: vec![event],
                caveats: self.caveats,
            },
            warnings: Vec::from_iter(self.cut_short.then_some(Warning::CutShort)),
            ..Catalogue::default()
        }
    }
}
