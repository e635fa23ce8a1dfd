//! measureme's `.mm_profdata`. Its own writer panics on a full disk, so pages are written here.

use std::collections::HashMap;
use std::io::{self, Write};

use anyhow::ensure;
use measureme::event_id::SEPARATOR_BYTE;
use measureme::file_header::{
    CURRENT_FILE_FORMAT_VERSION, FILE_MAGIC_EVENT_STREAM, FILE_MAGIC_STRINGTABLE_DATA,
    FILE_MAGIC_STRINGTABLE_INDEX, FILE_MAGIC_TOP_LEVEL,
};
use measureme::rustc;
use measureme::stringtable::METADATA_STRING_ID;
use measureme::{
    Addr, EventId, MAX_INTERVAL_VALUE, PageTag, RawEvent, SerializableString, StringComponent,
    StringId,
};
use pmcount::profile::{Activity, ArgumentValue, Record, RecordKind};
use serde::Serialize;

use super::source::{AxisPosition, ProfileExport, Visitor};
use crate::shared::escape::escaped;

const PAGE_BYTES: usize = 256 << 10;
const TIME_UNITS: [(&str, u64); 4] = [
    ("ns", 1),
    ("μs", 1000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
];

#[derive(Serialize)]
struct ExportedMetadata<'a> {
    start_time: u64,
    process_id: u32,
    cmd: &'a str,
    counter: ExportedCounter<'a>,
    /// A field of our own. measureme's tools skip it, and pmcount prints it.
    caveats: Vec<String>,
    /// Also our own. It keeps unfinished work from passing a gate after an export to this format.
    cut_short: bool,
}

#[derive(Serialize)]
struct ExportedCounter<'a> {
    name: &'a str,
    units: &'a [(&'a str, u64)],
}

pub fn write(source: &mut ProfileExport, out: &mut dyn Write) -> anyhow::Result<()> {
    out.write_all(&header(FILE_MAGIC_TOP_LEVEL))?;
    let mut writer = PageWriter {
        out,
        strings: PagedStream::new(PageTag::StringData, FILE_MAGIC_STRINGTABLE_DATA),
        events: PagedStream::new(PageTag::Events, FILE_MAGIC_EVENT_STREAM),
        texts: HashMap::new(),
        titles: HashMap::new(),
    };
    source.walk(&mut writer)?;

    let count_units = [(source.unit_name(), 1)];
    let metadata = serde_json::to_string(&ExportedMetadata {
        start_time: 0,
        process_id: source.profile.process_id(),
        cmd: "pmcount export",
        counter: ExportedCounter {
            name: source.event().name(),
            units: if source.is_time() {
                &TIME_UNITS
            } else {
                &count_units
            },
        },
        caveats: source.caveats(),
        cut_short: source.is_cut_short() || source.has_unfinished_span(),
    })?;
    let address = writer.strings.add_string(&*metadata, writer.out)?.to_addr();
    let mut index = PagedStream::new(PageTag::StringIndex, FILE_MAGIC_STRINGTABLE_INDEX);
    let entry = [METADATA_STRING_ID, address.0].map(u64::to_le_bytes);
    index.pending.extend(entry.as_flattened());
    for mut stream in [writer.events, writer.strings, index] {
        stream.flush(out)?;
    }
    Ok(())
}

struct PageWriter<'a> {
    out: &'a mut dyn Write,
    events: PagedStream,
    strings: PagedStream,
    texts: HashMap<*const u8, StringId>,
    /// By label and text argument. Numeric arguments are not cached, because there can be any number
    /// of them.
    titles: HashMap<(StringId, StringId), StringId>,
}

struct MeasuremeSpan {
    kind: StringId,
    title: StringId,
    start: u64,
}

impl PageWriter<'_> {
    fn add_event(&mut self, event: &RawEvent) -> anyhow::Result<()> {
        let fill = |bytes: &mut [u8]| event.serialize(bytes);
        self.events.add(size_of::<RawEvent>(), fill, self.out)?;
        Ok(())
    }

    /// Stores a text once. It must stay at its address, as the profile's do.
    fn text(&mut self, text: &str) -> io::Result<StringId> {
        if let Some(id) = self.texts.get(&text.as_ptr()) {
            return Ok(*id);
        }
        let id = self.strings.add_string(&*plain(text), self.out)?;
        self.texts.insert(text.as_ptr(), id);
        Ok(id)
    }

    fn title(&mut self, record: &Record<'_>) -> io::Result<StringId> {
        let label = self.text(record.label())?;
        let joined = |argument| {
            [
                StringComponent::Ref(label),
                StringComponent::Value(SEPARATOR_BYTE),
                argument,
            ]
        };
        let text = match record.argument() {
            None => return Ok(label),
            Some(ArgumentValue::Text(text)) => self.text(text)?,
            Some(number) => {
                let number = number.to_string();
                return (self.strings)
                    .add_string(&joined(StringComponent::Value(&number)), self.out);
            }
        };
        if let Some(title) = self.titles.get(&(label, text)) {
            return Ok(*title);
        }
        let title = (self.strings).add_string(&joined(StringComponent::Ref(text)), self.out)?;
        self.titles.insert((label, text), title);
        Ok(title)
    }
}

/// analyzeme drops text that is empty or has a control character, such as the separator.
fn plain(text: &str) -> String {
    escaped(text, |_, _| false)
}

// analyzeme infers the nesting from spans that come in the order of their ends.
impl Visitor for PageWriter<'_> {
    type Span = MeasuremeSpan;

    fn open(&mut self, record: &Record<'_>, at: AxisPosition) -> anyhow::Result<MeasuremeSpan> {
        let kind = match record.activity() {
            Activity::Loading => rustc::INCREMENTAL_LOAD_RESULT_EVENT_KIND,
            Activity::Hashing => rustc::INCREMENTAL_RESULT_HASHING_EVENT_KIND,
            Activity::Waiting => rustc::QUERY_BLOCKED_EVENT_KIND,
            _ => rustc::GENERIC_ACTIVITY_EVENT_KIND,
        };
        Ok(MeasuremeSpan {
            kind: self.text(kind)?,
            title: self.title(record)?,
            start: at.count,
        })
    }

    fn hit(&mut self, record: &Record<'_>, at: AxisPosition) -> anyhow::Result<()> {
        let (id, thread) = (EventId::from_label(self.title(record)?), thread_id(at)?);
        let event = if record.kind() == RecordKind::Hit {
            let kind = self.text(rustc::QUERY_CACHE_HIT_EVENT_KIND)?;
            RawEvent::new_instant(kind, id, thread, at.count)
        } else {
            let kind = self.text(rustc::QUERY_CACHE_HIT_COUNT_EVENT_KIND)?;
            RawEvent::new_integer(kind, id, thread, record.hits())
        };
        self.add_event(&event)
    }

    fn end(&mut self, _: &mut MeasuremeSpan, _: &Record<'_>) {}

    fn close(&mut self, span: MeasuremeSpan, at: AxisPosition) -> anyhow::Result<()> {
        self.interrupt(&span, at)
    }

    fn resume(&mut self, span: &mut MeasuremeSpan, at: AxisPosition) -> anyhow::Result<()> {
        span.start = at.count;
        Ok(())
    }

    fn interrupt(&mut self, span: &MeasuremeSpan, at: AxisPosition) -> anyhow::Result<()> {
        let (id, thread) = (EventId::from_label(span.title), thread_id(at)?);
        self.add_event(&RawEvent::new_interval(
            span.kind, id, thread, span.start, at.count,
        ))
    }
}

/// Also checks that the format can hold the position.
fn thread_id(at: AxisPosition) -> anyhow::Result<u32> {
    ensure!(
        at.count <= MAX_INTERVAL_VALUE,
        "a thread counts to {}, and measureme's format has only 48 bits for that; choose \
             another --format",
        at.count
    );
    Ok(u32::try_from(at.thread)?)
}

struct PagedStream {
    tag: PageTag,
    pending: Vec<u8>,
    written: u64,
}

impl PagedStream {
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
