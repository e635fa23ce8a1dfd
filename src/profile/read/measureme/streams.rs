//! The file's pages, checked and joined into its three streams.

use std::io::Read;

use crate::error::Result;
use crate::profile::error::{MeasuremeFlaw as Flaw, ProfileError};
use crate::profile::format::{MAX_MEASUREME_BYTES, MEASUREME_VERSIONS};

/// A magic number and a version start the file and each stream.
pub const HEADER_BYTES: usize = 8;
const INDEX_TAG: usize = 2;
const MAX_PAGE_BYTES: usize = 256 << 10;
/// An event's thread and two 48-bit values, which follow its two string ids.
const EVENT_TAIL_BYTES: usize = 16;
/// End values that mark other events than spans.
const INTEGER_MARKER: u64 = (1 << 48) - 2;
const INSTANT_MARKER: u64 = (1 << 48) - 1;

#[derive(Default)]
pub struct Streams {
    version: u32,
    events: Vec<u8>,
    pub strings: Vec<u8>,
    pub index: Vec<u8>,
    /// The length of each stream's last page, by tag.
    last_pages: [usize; 3],
    last_tag: usize,
}

#[derive(Clone, Copy)]
pub enum Payload {
    /// The readings at a span's start and end.
    Interval(u64, u64),
    Instant(u64),
    Integer(u64),
}

pub struct RawEvent {
    pub payload: Payload,
    pub thread_id: u32,
    pub kind_id: u64,
    pub title_id: u64,
}

impl Streams {
    pub fn read(mut source: impl Read, name: &str) -> Result<Self> {
        let mut append = |length: usize, bytes: &mut Vec<u8>| {
            let read = source.by_ref().take(length as u64).read_to_end(bytes);
            read.map_err(|error| ProfileError::read(name, error))
        };
        let mut head = Vec::new();
        if append(4, &mut head)? < 4 {
            return Err(Flaw::CutShort.of(name));
        }
        let mut streams = Self {
            version: number(&head) as u32,
            ..Self::default()
        };
        if !MEASUREME_VERSIONS.contains(&streams.version) {
            return Err(Flaw::Version(streams.version).of(name));
        }
        loop {
            head.clear();
            match append(5, &mut head)? {
                0 => break,
                5 => {}
                _ => return Err(Flaw::CutShort.of(name)),
            }
            let length = number(&head[1..]) as usize;
            let by_tag = [
                &mut streams.events,
                &mut streams.strings,
                &mut streams.index,
            ];
            let stream = by_tag.into_iter().nth(head[0].into());
            let stream = stream
                .filter(|_| (1..=MAX_PAGE_BYTES).contains(&length))
                .ok_or_else(|| Flaw::Page.of(name))?;
            if append(length, stream)? < length {
                return Err(Flaw::CutShort.of(name));
            }
            streams.last_tag = head[0].into();
            streams.last_pages[streams.last_tag] = length;
            if streams.bytes() as u64 > MAX_MEASUREME_BYTES {
                return Err(Flaw::TooLarge.of(name));
            }
        }
        streams.check().map_err(|flaw| flaw.of(name))?;
        Ok(streams)
    }

    fn check(&self) -> Result<(), Flaw> {
        for (stream, magic, item_bytes) in [
            (&self.events, b"MMES", self.event_bytes()),
            (&self.strings, b"MMSD", 1),
            (&self.index, b"MMSI", 2 * self.id_bytes()),
        ] {
            let (header, items) = stream
                .split_at_checked(HEADER_BYTES)
                .ok_or(Flaw::CutShort)?;
            if header != [*magic, self.version.to_le_bytes()].as_flattened() {
                return Err(Flaw::Page);
            }
            if !items.len().is_multiple_of(item_bytes) {
                return Err(Flaw::CutShort);
            }
        }
        Ok(())
    }

    /// The format has no end mark. But measureme writes a page of events only when it is full, and
    /// one of the index when it is half full, until it ends with the rest of each, the index last.
    pub fn ends_abruptly(&self) -> bool {
        let [events, _, index] = self.last_pages;
        let could_go_on =
            events + self.event_bytes() > MAX_PAGE_BYTES && index >= MAX_PAGE_BYTES / 2;
        self.last_tag != INDEX_TAG || could_go_on
    }

    pub fn bytes(&self) -> usize {
        self.events.len() + self.strings.len() + self.index.len()
    }

    /// The width of a string's id or address, which is all that the versions differ in.
    pub fn id_bytes(&self) -> usize {
        if self.version == 8 { 4 } else { 8 }
    }

    fn event_bytes(&self) -> usize {
        2 * self.id_bytes() + EVENT_TAIL_BYTES
    }

    pub fn events(&self) -> impl DoubleEndedIterator<Item = RawEvent> {
        let events = self.events[HEADER_BYTES..].chunks_exact(self.event_bytes());
        events.map(|bytes| {
            let (ids, tail) = bytes.split_at(2 * self.id_bytes());
            let (kind, title) = ids.split_at(self.id_bytes());
            // The first value's upper 16 bits come last, after all of the second value.
            let first = number(&tail[4..8]) | number(&tail[14..]) << 32;
            RawEvent {
                payload: match number(&tail[8..14]) {
                    INTEGER_MARKER => Payload::Integer(first),
                    INSTANT_MARKER => Payload::Instant(first),
                    end => Payload::Interval(first, end),
                },
                thread_id: number(&tail[..4]) as u32,
                kind_id: number(kind),
                title_id: number(title),
            }
        })
    }
}

/// Up to eight little-endian bytes.
pub fn number(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rfold(0, |number, byte| number << 8 | u64::from(*byte))
}
