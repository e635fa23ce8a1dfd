//! measureme's `.mm_profdata`, which rustc's `-Zself-profile` writes, as a [`Timeline`].
//!
//! analyzeme decodes it, but trusts it: on damage it panics, prints or recurses without end. So
//! everything that it will touch is checked first.

mod metadata;
mod streams;
mod strings;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{SystemTime, UNIX_EPOCH};

use analyzeme::{EventPayload, LightweightEvent, ProfilingData, Timestamp};

use self::metadata::Metadata;
use self::streams::Streams;
use self::strings::{SEPARATOR, Strings};
use super::timeline::{Action, Catalogue, RawArgument, Step, Timeline};
use super::{Activity, ThreadInfo, Warning};
use crate::error::{Error, Result};
use crate::profile::error::{MeasuremeFlaw as Flaw, ProfileError};

pub(super) struct Import {
    name: String,
    /// The last comes first.
    boundaries: Vec<Boundary>,
    titles: Vec<Title>,
    threads: Vec<Progress>,
    last_reading: Option<u64>,
}

#[derive(Clone, Copy)]
struct Boundary {
    reading: u64,
    thread_id: u32,
    /// An index into the titles where a span begins, and `None` where one ends.
    title: Option<u32>,
}

#[derive(Clone, Copy)]
struct Title {
    label: u32,
    argument: Option<RawArgument>,
    activity: Activity,
}

#[derive(Default)]
struct Progress {
    reading: Option<u64>,
    begun: u64,
    open: Vec<u64>,
}

#[derive(Clone, Copy)]
struct Interval {
    start: u64,
    end: u64,
    title: u32,
}

impl Import {
    /// Reads all of `source`, which is just past the file's magic number.
    pub fn open(source: impl Read, name: String) -> Result<(Self, Catalogue)> {
        let streams = Streams::read(source, &name)?;
        let decoded = catch_unwind(AssertUnwindSafe(|| Self::decode(streams, &name)));
        decoded
            .unwrap_or_else(|_| Err(Flaw::Refused("it panicked".to_owned())))
            .map_err(|flaw| flaw.of(&name))
    }

    fn decode(streams: Streams, name: &str) -> Result<(Self, Catalogue), Flaw> {
        let mut strings = Strings::new(&streams);
        let mut catalogue = Metadata::parse(&strings.metadata()?)?.into_catalogue();
        let (title_of_span, sources) = survey(&streams, &mut strings)?;
        let ends_abruptly = streams.ends_abruptly();
        let data = ProfilingData::from_paged_buffer(streams.into_file(), None)
            .map_err(|error| Flaw::Refused(error.to_string()))?;

        let mut labels = Labels::default();
        let mut titles = Vec::with_capacity(sources.len());
        let mut sources = sources.into_iter().peekable();
        for event in data.iter() {
            if let Some(source) = sources.next_if(|source| source.event == event.event_index) {
                titles.push(labels.title(&data, &event, source));
            }
        }
        catalogue.labels = labels.into_list();

        let mut import = Self {
            name: name.to_owned(),
            boundaries: Vec::with_capacity(2 * title_of_span.len()),
            titles,
            threads: Vec::new(),
            last_reading: None,
        };
        import.nest(&data, title_of_span, &mut catalogue)?;
        // rustc names its queries as it exits, but leaves a few unnamed in a whole file too.
        if ends_abruptly && import.has_unnamed_span(&catalogue) {
            catalogue.warnings.push(Warning::CutShort);
        }
        Ok((import, catalogue))
    }

    /// Spans are stored as they end. Going backwards, as analyzeme does, each is a child of the
    /// nearest one that contains it.
    fn nest(
        &mut self,
        data: &ProfilingData,
        mut title_of_span: Vec<u32>,
        catalogue: &mut Catalogue,
    ) -> Result<(), Flaw> {
        let mut stacks = BTreeMap::<u32, Vec<Interval>>::new();
        let mut overlaps = 0_u64;
        let beginning = |span: Interval, thread_id| Boundary {
            reading: span.start,
            thread_id,
            title: Some(span.title),
        };
        for event in data.iter().rev() {
            let EventPayload::Timestamp(Timestamp::Interval { start, end }) = event.payload else {
                continue;
            };
            let (start, end, thread_id) = (reading(start), reading(end), event.thread_id);
            if end < start {
                return Err(Flaw::Backwards);
            }
            let stack = stacks.entry(thread_id).or_default();
            let mut is_overlapping = false;
            while let Some(later) = stack.pop_if(|later| start < later.start || later.end < end) {
                is_overlapping |= later.start < end;
                self.boundaries.push(beginning(later, thread_id));
            }
            overlaps += u64::from(is_overlapping);
            self.boundaries.push(Boundary {
                reading: end,
                thread_id,
                title: None,
            });
            let title = title_of_span.pop().ok_or(Flaw::Page)?;
            stack.push(Interval { start, end, title });
        }
        for (id, stack) in stacks {
            let beginnings = stack.into_iter().rev().map(|span| beginning(span, id));
            self.boundaries.extend(beginnings);
            self.threads.push(Progress::default());
            catalogue.threads.push(ThreadInfo {
                id,
                name: None,
                overhead: Vec::new(),
            });
        }
        if overlaps > 0 {
            catalogue.caveats.push(format!(
                "spans that overlap another of their thread without nesting: {overlaps}; what \
                 they share counts twice"
            ));
        }
        Ok(())
    }

    fn has_unnamed_span(&self, catalogue: &Catalogue) -> bool {
        (self.titles.iter())
            .any(|title| *catalogue.labels[title.label as usize] == *strings::UNKNOWN)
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
        self.last_reading = Some(boundary.reading);
        let progress = &mut self.threads[thread];
        let previous = progress.reading.replace(boundary.reading);
        interval.fill(previous.map(|previous| boundary.reading.saturating_sub(previous)));
        let action = match boundary.title {
            Some(title) => {
                let Title {
                    label,
                    argument,
                    activity,
                } = self.titles[title as usize];
                progress.begun += 1;
                progress.open.push(progress.begun);
                Action::Begin {
                    id: progress.begun,
                    label,
                    argument,
                    activity,
                }
            }
            None => Action::End {
                id: progress.open.pop().ok_or_else(|| self.unmatched_end())?,
                id_period: u64::MAX,
            },
        };
        Ok(Some(Step { thread, action }))
    }

    fn raw_reading(&self, event: usize) -> Option<u64> {
        self.last_reading.filter(|_| event == 0)
    }

    fn unmatched_end(&self) -> Error {
        Flaw::Backwards.of(&self.name)
    }
}

/// analyzeme gives every counter's readings as times since the start, which we set to the epoch.
fn reading(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_nanos() as u64)
}

/// Where a title is first used.
struct Source {
    event: usize,
    activity: Activity,
    /// The text, if it has an empty part or a control character. analyzeme would drop that, and
    /// print a complaint.
    awkward_text: Option<String>,
}

/// Checks the strings that spans use. Gives each span's title, as an index into the sources.
fn survey(streams: &Streams, strings: &mut Strings<'_>) -> Result<(Vec<u32>, Vec<Source>), Flaw> {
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
            sources.push(Source {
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
struct Labels(HashMap<Box<str>, u32>);

impl Labels {
    fn title(&mut self, data: &ProfilingData, event: &LightweightEvent, source: Source) -> Title {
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

    fn into_list(self) -> Vec<Box<str>> {
        let mut list = vec![Box::default(); self.0.len()];
        for (text, index) in self.0 {
            list[index as usize] = text;
        }
        list
    }
}

impl Flaw {
    fn of(self, name: &str) -> Error {
        Error::new(ProfileError::Measureme(name.to_owned(), self))
    }
}
