//! measureme's `.mm_profdata`. Its own writer panics on a full disk, so pages are written here.

use std::collections::HashMap;
use std::io::{self, Write};

use anyhow::ensure;
use measureme::event_id::SEPARATOR_BYTE;
use measureme::file_header::{
    CURRENT_FILE_FORMAT_VERSION, FILE_MAGIC_EVENT_STREAM, FILE_MAGIC_STRINGTABLE_DATA,
    FILE_MAGIC_STRINGTABLE_INDEX, FILE_MAGIC_TOP_LEVEL,
};
use measureme::rustc::GENERIC_ACTIVITY_EVENT_KIND;
use measureme::stringtable::METADATA_STRING_ID;
use measureme::{
    Addr, EventId, MAX_INTERVAL_VALUE, PageTag, RawEvent, SerializableString, StringComponent,
    StringId,
};
use pmcount::profile::{ArgumentValue, Record};
use serde::Serialize;

use super::escape::escaped;
use super::source::{Position, Source, Visitor};

const PAGE_BYTES: usize = 256 << 10;
const TIME_UNITS: [(&str, u64); 4] = [
    ("ns", 1),
    ("μs", 1000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
];

#[derive(Serialize)]
struct Metadata<'a> {
    start_time: u64,
    process_id: u32,
    cmd: &'a str,
    counter: Counter<'a>,
    /// Ours: measureme's tools skip it, and pmcount prints it.
    caveats: Vec<String>,
}

#[derive(Serialize)]
struct Counter<'a> {
    name: &'a str,
    units: &'a [(&'a str, u64)],
}

pub fn write(source: &mut Source, out: &mut dyn Write) -> anyhow::Result<()> {
    out.write_all(&header(FILE_MAGIC_TOP_LEVEL))?;
    let mut strings = Stream::new(PageTag::StringData, FILE_MAGIC_STRINGTABLE_DATA);
    let mut writer = Writer {
        kind: strings.add_string(GENERIC_ACTIVITY_EVENT_KIND, out)?,
        out,
        strings,
        events: Stream::new(PageTag::Events, FILE_MAGIC_EVENT_STREAM),
        labels: HashMap::new(),
        titles: HashMap::new(),
    };
    source.walk(&mut writer)?;

    let count_units = [(source.unit_name(), 1)];
    let metadata = serde_json::to_string(&Metadata {
        start_time: 0,
        process_id: source.profile.process_id(),
        cmd: "pmcount export",
        counter: Counter {
            name: source.event().name(),
            units: if source.is_time() {
                &TIME_UNITS
            } else {
                &count_units
            },
        },
        caveats: source.caveats(),
    })?;
    let address = writer.strings.add_string(&*metadata, writer.out)?.to_addr();
    let mut index = Stream::new(PageTag::StringIndex, FILE_MAGIC_STRINGTABLE_INDEX);
    let entry = [METADATA_STRING_ID, address.0].map(u64::to_le_bytes);
    index.pending.extend(entry.as_flattened());
    for mut stream in [writer.events, writer.strings, index] {
        stream.flush(out)?;
    }
    Ok(())
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    events: Stream,
    strings: Stream,
    kind: StringId,
    labels: HashMap<usize, StringId>,
    /// By label and text argument. Numbers are left out, as there is no end to them.
    titles: HashMap<(StringId, String), StringId>,
}

impl Writer<'_> {
    fn title(&mut self, record: &Record<'_>) -> io::Result<StringId> {
        // analyzeme drops text that is empty or has a control character, such as the separator.
        let plain = |text: &str| escaped(text, |_, _| false);
        let label = match self.labels.get(&record.label_index()) {
            Some(label) => *label,
            None => {
                let label = self.strings.add_string(&*plain(record.label()), self.out)?;
                self.labels.insert(record.label_index(), label);
                label
            }
        };
        let Some(argument) = record.argument() else {
            return Ok(label);
        };
        let key = (label, argument.to_string());
        if let Some(title) = self.titles.get(&key) {
            return Ok(*title);
        }
        let text = plain(&key.1);
        let parts = [
            StringComponent::Ref(label),
            StringComponent::Value(SEPARATOR_BYTE),
            StringComponent::Value(&text),
        ];
        let title = self.strings.add_string(&parts, self.out)?;
        if matches!(argument, ArgumentValue::Text(_)) {
            self.titles.insert(key, title);
        }
        Ok(title)
    }
}

// analyzeme infers the nesting from spans that come in the order of their ends.
impl Visitor for Writer<'_> {
    /// The span's title and start.
    type Span = (StringId, u64);

    fn open(
        &mut self,
        record: &Record<'_>,
        _: Option<&Self::Span>,
        at: Position,
    ) -> anyhow::Result<Self::Span> {
        Ok((self.title(record)?, at.count))
    }

    fn end(&mut self, _: &mut Self::Span, _: &Record<'_>) {}

    fn close(&mut self, (title, start): Self::Span, at: Position) -> anyhow::Result<()> {
        ensure!(
            at.count <= MAX_INTERVAL_VALUE,
            "a thread counts to {}, and measureme's format has only 48 bits for that; choose \
             another --format",
            at.count
        );
        let (id, thread) = (EventId::from_label(title), u32::try_from(at.thread)?);
        let event = RawEvent::new_interval(self.kind, id, thread, start, at.count);
        let fill = |bytes: &mut [u8]| event.serialize(bytes);
        self.events.add(size_of::<RawEvent>(), fill, self.out)?;
        Ok(())
    }
}

struct Stream {
    tag: PageTag,
    pending: Vec<u8>,
    written: u64,
}

impl Stream {
    fn new(tag: PageTag, magic: &[u8; 4]) -> Self {
        Self {
            tag,
            pending: header(magic),
            written: 0,
        }
    }

    fn add(
        &mut self,
        length: usize,
        fill: impl FnOnce(&mut [u8]),
        out: &mut dyn Write,
    ) -> io::Result<Addr> {
        if self.pending.len() + length > PAGE_BYTES {
            self.flush(out)?;
        }
        let start = self.pending.len();
        self.pending.resize(start + length, 0);
        fill(&mut self.pending[start..]);
        Ok(Addr(self.written + start as u64))
    }

    fn add_string(
        &mut self,
        text: &(impl SerializableString + ?Sized),
        out: &mut dyn Write,
    ) -> io::Result<StringId> {
        let address = self.add(text.serialized_size(), |bytes| text.serialize(bytes), out)?;
        Ok(StringId::from_addr(address))
    }

    fn flush(&mut self, out: &mut dyn Write) -> io::Result<()> {
        for page in self.pending.chunks(PAGE_BYTES) {
            out.write_all(&[self.tag as u8])?;
            out.write_all(&(page.len() as u32).to_le_bytes())?;
            out.write_all(page)?;
        }
        self.written += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }
}

fn header(magic: &[u8; 4]) -> Vec<u8> {
    [*magic, CURRENT_FILE_FORMAT_VERSION.to_le_bytes()].concat()
}
