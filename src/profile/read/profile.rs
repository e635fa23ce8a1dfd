//! A profile, read as a stream of records.

use std::fmt;
use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::path::Path;

use super::amount::Amount;
use super::decoder::Decoder;
use super::parents::Parents;
use super::span_stack::{OpenSpan, SpanAmounts, SpanStack};
use super::timeline::{
    Activity, Catalogue, RawArgument, SpanAction, ThreadInfo, Timeline, Warning,
};
use crate::error::Result;
use crate::profile::error::ProfileError;
use crate::profile::format::{EventInfo, MEASUREME_MAGIC};

/// A profile that is being read. It streams, so memory does not grow with the number of spans, apart from
/// those that are taken as [parents](crate::Profiler::current_span).
///
/// ```
/// use pmcount::profile::{Profile, RecordKind};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("run.pmprof");
/// # let profiler = pmcount::Profiler::create(&path, "wall-time")?;
/// # drop(profiler.span(profiler.label("parse")));
/// # profiler.finish()?;
/// let mut profile = Profile::open(&path)?;
/// while let Some(record) = profile.next_record()? {
///     if record.kind() == RecordKind::End {
///         println!("{}: {:?}", record.label(), record.self_amounts()[0].value());
///     }
/// }
/// assert!(profile.warnings().is_empty());
/// # Ok::<(), pmcount::Error>(())
/// ```
#[doc(alias("ProfilingData", "mm_profdata", "perf.data"))]
pub struct Profile {
    timeline: Box<dyn Timeline>,
    pub(crate) catalogue: Catalogue,
    pub(crate) threads: Vec<SpanStack>,
    pub(crate) parents: Parents,
    pub(crate) selection: LabelSelection,
    pub(super) gives_hits: bool,
    /// The number of hits in the last `HitCount` record.
    hits: u64,
    interval: Vec<Option<u64>>,
    ended: SpanAmounts,
    /// Threads that have no more steps, and may have spans open.
    ending: Vec<usize>,
    /// How the timeline ended, once it has.
    end: Option<Result<()>>,
}

impl Profile {
    /// Opens a file that a [`Profiler`](crate::Profiler) wrote, and reads its header.
    ///
    /// With the feature `measureme` it also opens the `.mm_profdata` of rustc's `-Zself-profile`,
    /// whatever the file is called. That format does not stream, so it is read whole.
    ///
    /// Versions 8 and 9 of that format are read, and a query's key becomes the span's argument. Self
    /// counts equal analyzeme's, unless spans overlap without nesting, and measureme's own cost stays in
    /// them. Loading, hashing or waiting for a query's result adds to the query's count but is not a
    /// call. Artifact sizes are left out, and spans with no label show as `<unknown>`. A damaged file is
    /// an error, or a warning if it has lost only whole pages. The format has no checksum, so a changed
    /// number can go unnoticed. Strings may nest 500 deep, and expand to 16 times the file's size plus
    /// 16 MiB.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// # let profiler = Profiler::create(&path, "wall-time")?;
    /// # let parse = profiler.label("parse");
    /// # (0..2).for_each(|_| drop(profiler.span(parse)));
    /// # profiler.finish()?;
    /// let profile = Profile::open(&path)?;
    /// assert_eq!(profile.events()[0].name(), "wall-time");
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// If it cannot be read, is not a profile, is damaged, or has a newer format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = format!("{:?}", path.as_ref());
        let file = File::open(path).map_err(|error| ProfileError::read(&name, error))?;
        Self::decode(BufReader::new(file), name)
    }

    /// Like [`open`](Self::open), from any source of bytes.
    ///
    /// ```
    /// use pmcount::{ErrorKind, profile::Profile};
    ///
    /// let error = Profile::from_reader(&b"some other kind of file"[..]).unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::BadFile);
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`open`](Self::open).
    #[doc(alias("from_paged_buffer"))]
    pub fn from_reader(source: impl Read + Send + 'static) -> Result<Self> {
        Self::decode(source, "the profile".to_owned())
    }

    fn decode(mut source: impl Read + Send + 'static, name: String) -> Result<Self> {
        let mut magic = Vec::new();
        let mut start = source.by_ref().take(MEASUREME_MAGIC.len() as u64);
        start
            .read_to_end(&mut magic)
            .map_err(|error| ProfileError::read(&name, error))?;
        if magic == MEASUREME_MAGIC {
            #[cfg(feature = "measureme")]
            return super::measureme::Import::open(source, name).map(Self::of_timeline);
            #[cfg(not(feature = "measureme"))]
            return Err(crate::profile::error::MeasuremeFlaw::FeatureOff.of(&name));
        }
        Decoder::open(Cursor::new(magic).chain(source), name).map(Self::of_timeline)
    }

    fn of_timeline((timeline, catalogue): (impl Timeline + 'static, Catalogue)) -> Self {
        Self {
            timeline: Box::new(timeline),
            interval: vec![None; catalogue.header.events.len()],
            catalogue,
            threads: Vec::new(),
            parents: Parents::default(),
            selection: LabelSelection::default(),
            gives_hits: false,
            hits: 0,
            ended: SpanAmounts::default(),
            ending: Vec::new(),
            end: None,
        }
    }

    /// Makes [`next_record`](Self::next_record) give cache hits too, which it otherwise passes over.
    #[must_use]
    pub fn with_hits(mut self) -> Self {
        self.gives_hits = true;
        self
    }

    /// The events, in the order of every list of amounts.
    pub fn events(&self) -> &[EventInfo] {
        &self.catalogue.header.events
    }

    /// The CPU that it was recorded on, in words.
    pub fn cpu(&self) -> &str {
        &self.catalogue.header.cpu
    }

    /// The id of the process that recorded it.
    pub fn process_id(&self) -> u32 {
        self.catalogue.header.pid
    }

    /// That machine's known biases, and why any optional event was absent, in words.
    pub fn caveats(&self) -> &[String] {
        &self.catalogue.header.caveats
    }

    /// The threads that have appeared so far.
    pub fn threads(&self) -> &[ThreadInfo] {
        &self.catalogue.threads
    }

    /// What has turned out to be missing so far. Look once the records have run out.
    pub fn warnings(&self) -> &[Warning] {
        &self.catalogue.warnings
    }

    /// The next beginning or end of a span. Each thread's come in order, and each span has both.
    ///
    /// ```
    /// # use pmcount::{Profiler, profile::Profile};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("run.pmprof");
    /// # let profiler = Profiler::create(&path, "wall-time")?;
    /// # let parse = profiler.label("parse");
    /// # (0..2).for_each(|_| drop(profiler.span(parse)));
    /// # profiler.finish()?;
    /// use pmcount::profile::RecordKind;
    ///
    /// let mut profile = Profile::open(&path)?;
    /// let first = profile.next_record()?.unwrap();
    /// assert_eq!((first.kind(), first.label(), first.depth()), (RecordKind::Begin, "parse", 0));
    /// # Ok::<(), pmcount::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the file cannot be read or is damaged. One that is merely cut short gives a
    /// [warning](Self::warnings) instead.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>> {
        let found = self
            .next_selected()
            .inspect_err(|error| self.end = Some(Err(error.clone())))?;
        Ok(found.map(|(kind, thread, span)| Record {
            profile: self,
            kind,
            thread,
            span,
        }))
    }

    #[inline]
    fn next_selected(&mut self) -> Result<Option<(RecordKind, usize, OpenSpan)>> {
        loop {
            let found = self.advance();
            let Ok(Some((kind, thread, span))) = &found else {
                return found;
            };
            let stack = &mut self.threads[*thread];
            if (self.gives_hits || !kind.is_hit())
                && self.selection.has(span.name.label, &self.catalogue.labels)
            {
                stack.add_passed_to(&mut self.interval);
                return found;
            }
            stack.pass_over(&self.interval);
        }
    }

    #[inline]
    fn advance(&mut self) -> Result<Option<(RecordKind, usize, OpenSpan)>> {
        loop {
            if let Some(&thread) = self.ending.last() {
                match self.end_unfinished(thread) {
                    Some(span) => return Ok(Some((RecordKind::Unfinished, thread, span))),
                    None => self.threads[thread] = SpanStack::default(),
                }
                self.ending.pop();
                continue;
            }
            if let Some(end) = &self.end {
                return end.clone().map(|()| None);
            }
            let Some((thread, action)) = self
                .timeline
                .next_step(&mut self.catalogue, &mut self.interval)?
            else {
                self.end = Some(Ok(()));
                self.ending.extend((0..self.threads.len()).rev());
                continue;
            };
            if thread >= self.threads.len() {
                self.threads.resize_with(thread + 1, SpanStack::default);
            }
            let stack = &mut self.threads[thread];
            match action {
                SpanAction::Begin(id, activity, name) => {
                    stack.advance(&self.interval);
                    let span = OpenSpan {
                        id,
                        activity,
                        ..stack.here(name)
                    };
                    stack.begin(span);
                    return Ok(Some((RecordKind::Begin, thread, span)));
                }
                SpanAction::Hit(name) => {
                    stack.advance(&self.interval);
                    return Ok(Some((RecordKind::Hit, thread, stack.here(name))));
                }
                SpanAction::HitCount(name, hits) => {
                    self.hits = hits;
                    return Ok(Some((RecordKind::HitCount, thread, stack.here(name))));
                }
                SpanAction::Pass => {
                    stack.advance(&self.interval);
                    stack.pass_over(&self.interval);
                }
                SpanAction::Parent => {
                    let is_shown = |label| self.selection.has(label, &self.catalogue.labels);
                    self.parents.add(thread, &stack.spans, is_shown);
                }
                SpanAction::End(id) => {
                    stack.advance(&self.interval);
                    let span = stack
                        .end(id, &mut self.ended)
                        .ok_or_else(|| self.timeline.unmatched_end())?;
                    return Ok(Some((RecordKind::End, thread, span)));
                }
                SpanAction::ThreadEnd => self.ending.push(thread),
            }
        }
    }

    /// Nothing is known of what followed the thread's last reading.
    fn end_unfinished(&mut self, thread: usize) -> Option<OpenSpan> {
        let stack = &mut self.threads[thread];
        stack.innermost()?;
        self.interval.fill(None);
        stack.advance(&self.interval);
        stack.end(None, &mut self.ended)
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile")
            .field("events", &self.events())
            .finish_non_exhaustive()
    }
}

/// The beginning or the end of one span, or a cache hit. Its lists have an item for each of the profile's events.
#[doc(alias("LightweightEvent"))]
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub(crate) profile: &'a Profile,
    kind: RecordKind,
    thread: usize,
    pub(crate) span: OpenSpan,
}

/// What a [`Record`] marks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RecordKind {
    /// A span began.
    Begin,
    /// A span ended.
    End,
    /// A span was still open when its thread or the profile ended. Its amounts have no value.
    Unfinished,
    /// A cache hit, which only a profile [with hits](Profile::with_hits) gives. It has no amounts, and
    /// its span id is 0.
    Hit,
    /// Like `Hit`, for [a number of them](Record::hits) whose thread and place are not known. rustc
    /// records hits this way by default.
    HitCount,
}

impl RecordKind {
    #[inline]
    fn is_hit(self) -> bool {
        matches!(self, Self::Hit | Self::HitCount)
    }
}

/// A span's argument, as it was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ArgumentValue<'a> {
    /// A number.
    Number(u64),
    /// A label's text.
    Text(&'a str),
}

impl fmt::Display for ArgumentValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl<'a> Record<'a> {
    /// Whether the span begins or ends here.
    #[inline]
    pub fn kind(&self) -> RecordKind {
        self.kind
    }

    /// An index into [`Profile::threads`].
    #[inline]
    pub fn thread(&self) -> usize {
        self.thread
    }

    /// The span's label.
    #[inline]
    pub fn label(&self) -> &'a str {
        &self.profile.catalogue.labels[self.label_index()]
    }

    /// A small number that stands for the label throughout this profile.
    #[inline]
    pub fn label_index(&self) -> usize {
        self.span.name.label as usize
    }

    /// The span's argument, if it has one.
    #[inline]
    pub fn argument(&self) -> Option<ArgumentValue<'a>> {
        self.span.name.argument.map(|argument| match argument {
            RawArgument::Number(number) => ArgumentValue::Number(number),
            RawArgument::Label(label) => {
                ArgumentValue::Text(&self.profile.catalogue.labels[label as usize])
            }
        })
    }

    /// Whether the span is a call of its label, or other work on that label's behalf.
    #[inline]
    pub fn activity(&self) -> Activity {
        self.span.activity
    }

    /// A number that is the same in both of a span's records, and grows from span to span of a thread.
    #[inline]
    pub fn span_id(&self) -> u64 {
        self.span.id
    }

    /// The id of the innermost span that was open when this one began. Spans can end in any order,
    /// so that one may end first.
    #[inline]
    pub fn parent_id(&self) -> Option<u64> {
        self.span.parent
    }

    /// The thread and the id of the span that this one was opened [under](crate::Profiler::span_under).
    /// That span's `Begin` record has been given already.
    #[inline]
    pub fn named_parent(&self) -> Option<(usize, u64)> {
        (self.profile.parents.named_by(&self.span)).map(|parent| (parent.thread, parent.id))
    }

    /// How many cache hits the record stands for.
    #[inline]
    pub fn hits(&self) -> u64 {
        match self.kind {
            RecordKind::HitCount => self.profile.hits,
            kind => u64::from(kind == RecordKind::Hit),
        }
    }

    /// How many of the thread's spans were open when this one began.
    #[inline]
    pub fn depth(&self) -> usize {
        self.span.depth
    }

    /// What the thread counted since its previous record, less the profiler's own cost. `None` where
    /// the counter was lost, and in a thread's first record.
    #[inline]
    pub fn interval(&self) -> &'a [Option<u64>] {
        &self.profile.interval
    }

    /// The file's reading of the event at this index, with the profiler's cost still in it. `None`
    /// where it could not be read, and in an `Unfinished` record.
    ///
    /// Its origin is arbitrary. Only that of `wall-time` is the same on all threads, so only its
    /// readings tell what ran at the same time.
    ///
    /// For how much was counted, use [`interval`](Self::interval), which knows where counting broke.
    pub fn raw_reading(&self, event: usize) -> Option<u64> {
        (self.profile.timeline.raw_reading(event)).filter(|_| self.kind != RecordKind::Unfinished)
    }

    /// What was counted while no later span was open. Empty in a `Begin` record.
    #[doc(alias("self_time", "exclusive"))]
    #[inline]
    pub fn self_amounts(&self) -> &'a [Amount] {
        self.at_end(&self.profile.ended.own)
    }

    /// What was counted from the span's beginning to its end. Empty in a `Begin` record.
    #[doc(alias("inclusive", "children"))]
    #[inline]
    pub fn total_amounts(&self) -> &'a [Amount] {
        self.at_end(&self.profile.ended.total)
    }

    /// What the span adds to its label's total, so that recursion counts once: zero while another
    /// span of that label is open on the thread. Empty in a `Begin` record.
    #[inline]
    pub fn label_total_amounts(&self) -> &'a [Amount] {
        self.at_end(&self.profile.ended.label_total)
    }

    #[inline]
    fn at_end(&self, amounts: &'a [Amount]) -> &'a [Amount] {
        if self.kind == RecordKind::Begin || self.kind.is_hit() {
            &[]
        } else {
            amounts
        }
    }
}

impl fmt::Debug for Record<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("kind", &self.kind)
            .field("thread", &self.thread)
            .field("label", &self.label())
            .field("argument", &self.argument())
            .field("interval", &self.interval())
            .finish_non_exhaustive()
    }
}

#[cfg(all(test, not(feature = "measureme")))]
mod tests {
    #[test]
    fn a_measureme_file_names_the_feature_that_reads_it() {
        let error = super::Profile::from_reader(&b"MMPD\x09\0\0\0"[..]).unwrap_err();
        assert!(error.to_string().contains("feature `measureme`"), "{error}");
    }
}

/// Which labels' records are given to the caller. With no test, all are.
#[derive(Default)]
pub(crate) struct LabelSelection {
    pub test: Option<Box<Test>>,
    /// The test's answer for each label, so that each is tested once.
    verdicts: Vec<Option<bool>>,
}

type Test = dyn Fn(&str) -> bool + Send;

impl LabelSelection {
    #[inline]
    pub fn has(&mut self, label: u32, texts: &[Box<str>]) -> bool {
        let (Some(test), label) = (&self.test, label as usize) else {
            return true;
        };
        self.verdicts.resize(texts.len(), None);
        *self.verdicts[label].get_or_insert_with(|| test(&texts[label]))
    }
}
