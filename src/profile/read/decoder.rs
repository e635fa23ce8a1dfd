//! A profile file as a [`Timeline`], one chunk in memory at a time.

use std::collections::HashMap;
use std::io::Read;

use super::timeline::{
    Activity, Catalogue, RawArgument, SpanAction, SpanName, Step, ThreadInfo, Timeline, Warning,
};
use crate::error::{Error, Result};
use crate::profile::error::{Damage, ProfileError};
use crate::profile::format::{
    self, CHUNK_HEAD_BYTES, Calibration, ChunkHead, ChunkKind, Edge, Flaw, Header, Intervals,
    RawRecord, Role, SPAN_ID_PERIOD, ThreadEntry, Unpacker, tag,
};

/// A run of zeros must be this long to be taken for a power cut. It is longer than any that a record
/// can end with.
const SHORTEST_UNWRITTEN_RUN: u64 = 256;

pub(super) struct Decoder<R> {
    chunks: Chunks<R>,
    is_first_version: bool,
    /// How many parents have been defined.
    parents: u32,
    /// The threads that have started and not ended, apart from the current one.
    streams: HashMap<usize, ThreadStream>,
    /// The thread whose records are in the payload.
    current: Option<(usize, ThreadStream)>,
    next_word: usize,
}

struct ThreadStream {
    intervals: Intervals,
    /// The costs to take off, which are zero for events that are not corrected.
    calibration: Vec<Calibration>,
    words_read: u64,
    /// The parent that the next span names.
    under: Option<u32>,
    /// The id of a hit whose end is yet to come.
    open_hit: Option<u64>,
}

impl ThreadStream {
    fn new(entry: &ThreadEntry, Header { events, .. }: &Header) -> Self {
        let mut intervals = Intervals::new(events);
        (entry.absences.iter()).for_each(|(event, _)| intervals.mark_absent(*event));
        let costs = events.iter().zip(&entry.calibration);
        let costs = costs.map(|(event, costs)| event.is_corrected.then_some(*costs));
        Self {
            intervals,
            calibration: costs.map(Option::unwrap_or_default).collect(),
            words_read: 0,
            under: None,
            open_hit: None,
        }
    }
}

impl Catalogue {
    fn add_thread(&mut self, entry: ThreadEntry) {
        let thread = self.threads.len();
        let is_whole = entry.failure.is_empty() && entry.absences.is_empty();
        let empty_span = |it: &Calibration| it.between[Edge::Begin as usize][Edge::End as usize];
        let overhead = entry
            .calibration
            .iter()
            .filter(|_| is_whole)
            .map(empty_span);
        self.threads.push(ThreadInfo {
            id: entry.id,
            name: Some(entry.name).filter(|name| !name.is_empty()),
            overhead: overhead.collect(),
        });
        let failure = Some(entry.failure).filter(|reason| !reason.is_empty());
        (self.warnings).extend(failure.map(|reason| Warning::NoCounters { thread, reason }));
        for (event, reason) in entry.absences {
            self.warnings.push(Warning::EventAbsent {
                thread,
                event,
                reason,
            });
        }
    }
}

struct Chunks<R> {
    source: R,
    name: String,
    payload: Vec<u8>,
    /// Where the current chunk starts and ends.
    offset: u64,
    end: u64,
    is_cut_short: bool,
}

impl<R: Read> Chunks<R> {
    /// Reads up to `length` bytes into the payload, which grows only with what is really there.
    fn fill(&mut self, length: usize) -> Result<bool> {
        self.payload.clear();
        let read = (&mut self.source)
            .take(length as u64)
            .read_to_end(&mut self.payload);
        self.end += read.map_err(|error| ProfileError::read(&self.name, error))? as u64;
        self.is_cut_short |= self.payload.len() < length;
        Ok(!self.is_cut_short)
    }

    /// A chunk that is cut short has no checksum to check.
    fn next(&mut self) -> Result<Option<ChunkHead>> {
        self.offset = self.end;
        self.fill(CHUNK_HEAD_BYTES)?;
        let Some(&head) = self.payload.first_chunk().filter(|_| !self.is_cut_short) else {
            return Ok(None);
        };
        let head = match ChunkHead::decode(&head) {
            Ok(head) => head,
            Err(flaw) => return self.cut_at_zeros(flaw).map(|()| None),
        };
        if self.fill(head.length as usize)? && !self.is_intact(head) {
            self.cut_at_zeros(Flaw::Checksum)?;
        }
        Ok(Some(head))
    }

    /// A zeroed payload matches a checksum that was zeroed with it. Real records, and lists of
    /// several labels, are never all zeros.
    fn is_intact(&self, head: ChunkHead) -> bool {
        let is_blank = matches!(head.kind, ChunkKind::Records | ChunkKind::Labels)
            && self.payload.len() > size_of::<u32>()
            && self.payload.iter().all(|byte| *byte == 0);
        !is_blank && format::checksum(&self.payload) == head.checksum
    }

    /// After a power cut, a file system may give zeros for what was never written. If the payload
    /// ends in a run of them that lasts to the end of the file, the file is cut short where the run
    /// starts. If not, it has the `flaw`.
    #[cold]
    fn cut_at_zeros(&mut self, flaw: Flaw) -> Result<()> {
        let mut written = std::mem::take(&mut self.payload);
        let zeros = written.iter().rev().take_while(|byte| **byte == 0).count();
        let start = self.end - zeros as u64;
        while zeros > 0 && !self.is_cut_short {
            self.fill(1 << 16)?;
            if self.payload.iter().any(|byte| *byte != 0) {
                return Err(self.flawed(flaw));
            }
        }
        if self.end - start < SHORTEST_UNWRITTEN_RUN {
            return Err(self.flawed(flaw));
        }
        written.truncate(written.len() - zeros);
        self.payload = written;
        Ok(())
    }

    fn damaged(&self, damage: Damage) -> Error {
        Error::new(ProfileError::Content(self.name.clone(), damage))
    }

    #[cold]
    fn flawed(&self, flaw: Flaw) -> Error {
        self.damaged(Damage::InChunk {
            offset: self.offset,
            flaw,
        })
    }
}

impl<R: Read> Decoder<R> {
    /// `name` is what errors call the source.
    pub fn open(source: R, name: String) -> Result<(Self, Catalogue)> {
        let mut chunks = Chunks {
            source,
            name,
            payload: Vec::new(),
            offset: 0,
            end: 0,
            is_cut_short: false,
        };
        chunks.fill(format::MAGIC.len())?;
        if !format::MAGIC.starts_with(&chunks.payload) {
            return Err(chunks.damaged(Damage::Foreign));
        }
        chunks.fill(size_of::<u32>())?;
        let is_first_version = match Unpacker(&chunks.payload).u32() {
            Ok(version @ format::FIRST_VERSION..=format::VERSION) => {
                version == format::FIRST_VERSION
            }
            Ok(0) => return Err(chunks.damaged(Damage::Foreign)),
            Ok(version) => return Err(chunks.damaged(Damage::Newer(version))),
            Err(_) => return Err(chunks.damaged(Damage::NoHeader)),
        };
        let header = match chunks.next()?.filter(|_| !chunks.is_cut_short) {
            None => return Err(chunks.damaged(Damage::NoHeader)),
            Some(head) if head.kind != ChunkKind::Header => Err(Flaw::Kind),
            Some(_) => Header::decode(Unpacker(&chunks.payload)),
        };
        let catalogue = Catalogue {
            header: header.map_err(|flaw| chunks.flawed(flaw))?,
            labels: vec![format::UNKNOWN_LABEL.into()],
            ..Catalogue::default()
        };
        let decoder = Self {
            chunks,
            is_first_version,
            parents: 0,
            streams: HashMap::new(),
            current: None,
            next_word: 0,
        };
        Ok((decoder, catalogue))
    }

    /// The next boundary in the current chunk of records.
    #[inline]
    fn next_in_chunk(
        &mut self,
        Catalogue { header, labels, .. }: &Catalogue,
        interval: &mut [Option<u64>],
    ) -> Result<Option<Step>, Flaw> {
        let Some((thread, stream)) = &mut self.current else {
            return Ok(None);
        };
        let (words, rest) = self.chunks.payload.as_chunks();
        while let Some((record, length)) =
            RawRecord::split_off(&words[self.next_word..], interval.len())
        {
            self.next_word += length;
            let id = stream.words_read;
            stream.words_read += length as u64;
            if record.kind == tag::UNDER && !self.is_first_version {
                let is_defined = record.payload < self.parents;
                stream.under = Some(is_defined.then_some(record.payload).ok_or(Flaw::Parent)?);
                continue;
            }
            let Some(boundary) = stream.intervals.feed(&record, interval)? else {
                continue;
            };
            for (count, calibration) in interval.iter_mut().zip(&stream.calibration) {
                *count = count.map(|count| count.saturating_sub(boundary.cost(calibration)));
            }
            let defined = |label: u32| {
                ((label as usize) < labels.len())
                    .then_some(label)
                    .ok_or(Flaw::Label)
            };
            let argument = match record.kind {
                tag::END => {
                    let distance = id.wrapping_sub(record.payload.into()) % SPAN_ID_PERIOD;
                    let id = id.checked_sub(distance).ok_or(Flaw::Span)?;
                    let action = match stream.open_hit.take_if(|hit| *hit == id) {
                        Some(_) => SpanAction::Pass,
                        None => SpanAction::End(Some(id)),
                    };
                    return Ok(Some((*thread, action)));
                }
                tag::BEGIN_WITH_NUMBER => Some(RawArgument::Number(record.argument)),
                tag::BEGIN_WITH_LABEL if record.argument >> 32 != u64::from(header.key) => {
                    Some(RawArgument::Label(0))
                }
                tag::BEGIN_WITH_LABEL => Some(RawArgument::Label(defined(
                    record.argument as u32 >> tag::BITS,
                )?)),
                _ => None,
            };
            let (role, label) = Role::split(record.payload)
                .filter(|(role, _)| *role == Role::Call || !self.is_first_version)
                .ok_or(Flaw::Label)?;
            let name = SpanName {
                label: defined(label)?,
                argument,
                under: stream.under.take(),
            };
            let action = match role {
                Role::Call => SpanAction::Begin(id, Activity::Running, name),
                Role::Blocked => SpanAction::Begin(id, Activity::Waiting, name),
                Role::Hit => {
                    stream.open_hit = Some(id);
                    SpanAction::Hit(name)
                }
            };
            return Ok(Some((*thread, action)));
        }
        if !self.chunks.is_cut_short && (self.next_word < words.len() || !rest.is_empty()) {
            return Err(Flaw::Length);
        }
        self.streams.extend(self.current.take());
        Ok(None)
    }

    /// Handles any chunk except the last one, and returns a step if the chunk produces one.
    fn accept(&mut self, head: ChunkHead, catalogue: &mut Catalogue) -> Result<Option<Step>, Flaw> {
        let thread = head.thread as usize;
        let mut fields = Unpacker(&self.chunks.payload);
        match head.kind {
            ChunkKind::Records => {
                self.current = Some(self.streams.remove_entry(&thread).ok_or(Flaw::Thread)?);
                self.next_word = 0;
            }
            _ if self.chunks.is_cut_short => {}
            ChunkKind::Labels => {
                while !fields.0.is_empty() {
                    let text = fields.text()?;
                    if text.len() > format::MAX_LABEL_BYTES
                        || catalogue.labels.len() == format::MAX_LABELS
                    {
                        return Err(Flaw::Length);
                    }
                    catalogue.labels.push(text.into());
                }
            }
            ChunkKind::ThreadStart if thread != catalogue.threads.len() => {
                return Err(Flaw::Thread);
            }
            ChunkKind::ThreadStart => {
                let entry = ThreadEntry::decode(fields, catalogue.header.events.len())?;
                self.streams
                    .insert(thread, ThreadStream::new(&entry, &catalogue.header));
                catalogue.add_thread(entry);
            }
            ChunkKind::ThreadEnd => {
                self.streams.remove(&thread).ok_or(Flaw::Thread)?;
                return Ok(Some((thread, SpanAction::ThreadEnd)));
            }
            ChunkKind::Parent if !self.is_first_version && self.parents < format::MAX_PARENTS => {
                self.streams.get(&thread).ok_or(Flaw::Thread)?;
                self.parents += 1;
                return Ok(Some((thread, SpanAction::Parent)));
            }
            ChunkKind::Header | ChunkKind::Finish | ChunkKind::Parent => return Err(Flaw::Kind),
        }
        Ok(None)
    }
}

impl<R: Read + Send> Timeline for Decoder<R> {
    fn next_step(
        &mut self,
        catalogue: &mut Catalogue,
        interval: &mut [Option<u64>],
    ) -> Result<Option<Step>> {
        loop {
            if let Some(step) = self
                .next_in_chunk(catalogue, interval)
                .map_err(|flaw| self.chunks.flawed(flaw))?
            {
                return Ok(Some(step));
            }
            let Some(head) = self.chunks.next()? else {
                catalogue.warnings.push(Warning::CutShort);
                return Ok(None);
            };
            if head.kind == ChunkKind::Finish && head.length == 0 {
                self.chunks.offset = self.chunks.end;
                return if self.chunks.fill(1)? {
                    Err(self.chunks.flawed(Flaw::Kind))
                } else {
                    Ok(None)
                };
            }
            if let Some(step) = self
                .accept(head, catalogue)
                .map_err(|flaw| self.chunks.flawed(flaw))?
            {
                return Ok(Some(step));
            }
        }
    }

    fn raw_reading(&self, event: usize) -> Option<u64> {
        let (_, stream) = self.current.as_ref()?;
        stream.intervals.reading(event)
    }

    fn unmatched_end(&self) -> Error {
        self.chunks.flawed(Flaw::Span)
    }
}
