//! The Trace Event Format that Perfetto and chrome://tracing open, written as it is read.

use std::collections::HashMap;
use std::io::{self, Write};
use std::rc::Rc;

use pmcount::__program::ancestors;
use pmcount::profile::{Activity, Amount, ArgumentValue, Record, RecordKind};
use pmcount::{Event, Unit};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::source::{AxisPosition, AxisStart, ProfileExport, Shortfall, Visitor};
use crate::shared::escape::is_active;
use crate::shared::long_text::RepeatedTexts;

/// Viewers round larger numbers.
const MAX_EXACT_NUMBER: u64 = 1 << 53;

pub fn write(source: &mut ProfileExport, out: &mut dyn Write) -> anyhow::Result<()> {
    let event = source.event().name().to_owned();
    let origin = if event == Event::WALL_TIME.to_string() {
        AxisStart::Clock
    } else {
        AxisStart::Thread
    };
    let (axis, display_unit) = if origin == AxisStart::Clock {
        (event.clone(), "ns")
    } else if source.is_time() {
        (format!("{event}; each thread starts at 0"), "ns")
    } else {
        let axis = format!("{event}, a count and not time: 1 us on the axis is a count of 1");
        (axis, "ms")
    };
    let keys = source.profile.events().iter().map(|event| {
        let unit = match event.unit() {
            Unit::Nanoseconds => " (ns)",
            _ => "",
        };
        ["self", "total"].map(|part| format!("{part} {}{unit}", event.name()))
    });
    let mut trace = Trace {
        out,
        process: source.profile.process_id(),
        is_time: source.is_time(),
        origin,
        keys: keys.collect(),
        labels: HashMap::new(),
        repeats: RepeatedTexts::default(),
    };
    writeln!(
        trace.out,
        r#"{{"displayTimeUnit":"{display_unit}","traceEvents":["#
    )?;
    trace.name("process_name", 0, &axis)?;
    source.walk(&mut trace)?;
    trace.repeats.print_note();
    for (index, thread) in source.profile.threads().iter().enumerate() {
        let fallback = format!("thread {}", thread.id());
        trace.out.write_all(b",\n")?;
        trace.name("thread_name", index + 1, thread.name().unwrap_or(&fallback))?;
    }

    #[derive(Serialize)]
    struct OtherData<'a> {
        event: &'a str,
        axis: &'a str,
        cpu: &'a str,
        caveats: Vec<String>,
    }
    out.write_all(b"\n],\"otherData\":")?;
    let other = OtherData {
        event: &event,
        axis: &axis,
        cpu: source.profile.cpu(),
        caveats: source.caveats(),
    };
    json(out, &other)?;
    Ok(out.write_all(b"}\n")?)
}

struct Trace<'a> {
    out: &'a mut dyn Write,
    process: u32,
    is_time: bool,
    origin: AxisStart,
    /// The names of each event's self and total amounts.
    keys: Vec<[String; 2]>,
    labels: HashMap<usize, Rc<str>>,
    repeats: RepeatedTexts,
}

struct TraceSpan {
    label: Rc<str>,
    amounts: Vec<[Amount; 2]>,
    shortfall: Option<Shortfall>,
}

impl Trace<'_> {
    fn name(&mut self, kind: &str, thread: usize, name: &str) -> io::Result<()> {
        let process = self.process;
        write!(
            self.out,
            r#"{{"ph":"M","name":"{kind}","pid":{process},"tid":{thread},"args":{{"name":"#
        )?;
        json(self.out, name)?;
        self.out.write_all(b"}}")
    }

    fn start_beginning(&mut self, label: &str, at: AxisPosition) -> io::Result<()> {
        self.start_entry('B', at)?;
        self.out.write_all(br#","name":"#)?;
        json(self.out, &self.repeats.copy(label))
    }

    /// Ends an entry with the record's argument and the parent that it names.
    fn finish_with_details(&mut self, record: &Record<'_>) -> io::Result<()> {
        const FIRST: &str = r#","args":{"#;
        let mut separator = FIRST;
        if let Some(argument) = record.argument() {
            write!(self.out, r#"{separator}"argument":"#)?;
            match argument {
                ArgumentValue::Number(number @ ..MAX_EXACT_NUMBER) => json(self.out, &number)?,
                ArgumentValue::Text(text) => json(self.out, &self.repeats.copy(text))?,
                _ => json(self.out, &argument.to_string())?,
            }
            separator = ",";
        }
        if let Some(parent) = ancestors(record).and_then(|mut it| it.next()) {
            write!(self.out, r#"{separator}"parent":"#)?;
            json(self.out, &self.repeats.copy(parent.label))?;
            separator = ",";
        }
        self.out
            .write_all(if separator == FIRST { b"}" } else { b"}}" })
    }

    /// Threads are numbered by us, as the kernel gives an ended thread's id to another.
    fn start_entry(&mut self, phase: char, at: AxisPosition) -> io::Result<()> {
        let (process, thread) = (self.process, at.thread + 1);
        write!(
            self.out,
            ",\n{{\"ph\":\"{phase}\",\"pid\":{process},\"tid\":{thread},\"ts\":"
        )?;
        if self.is_time {
            write!(self.out, "{}.{:03}", at.count / 1000, at.count % 1000)
        } else {
            write!(self.out, "{}", at.count)
        }
    }
}

// Separate begin and end entries keep their nesting even where counts are equal.
impl Visitor for Trace<'_> {
    type Span = TraceSpan;

    fn origin(&self) -> AxisStart {
        self.origin
    }

    fn open(&mut self, record: &Record<'_>, at: AxisPosition) -> anyhow::Result<TraceSpan> {
        let label = self.labels.entry(record.label_index());
        let label = Rc::clone(label.or_insert_with(|| record.label().into()));
        self.start_beginning(&label, at)?;
        if record.activity() == Activity::Waiting {
            self.out.write_all(br#","cat":"blocked""#)?;
        }
        self.finish_with_details(record)?;
        Ok(TraceSpan {
            label,
            amounts: Vec::new(),
            shortfall: None,
        })
    }

    fn hit(&mut self, record: &Record<'_>, at: AxisPosition) -> anyhow::Result<()> {
        if record.kind() == RecordKind::Hit {
            self.start_entry('i', at)?;
            self.out.write_all(br#","s":"t","cat":"hit","name":"#)?;
            json(self.out, &self.repeats.copy(record.label()))?;
            self.finish_with_details(record)?;
        }
        Ok(())
    }

    fn interrupt(&mut self, _: &TraceSpan, at: AxisPosition) -> anyhow::Result<()> {
        self.start_entry('E', at)?;
        Ok(self.out.write_all(br#","args":{"continues":true}}"#)?)
    }

    fn resume(&mut self, span: &mut TraceSpan, at: AxisPosition) -> anyhow::Result<()> {
        self.start_beginning(&span.label, at)?;
        Ok(self.out.write_all(br#","args":{"continued":true}}"#)?)
    }

    fn end(&mut self, span: &mut TraceSpan, record: &Record<'_>) {
        let amounts = record.self_amounts().iter().zip(record.total_amounts());
        span.amounts = amounts.map(|(own, total)| [*own, *total]).collect();
        span.shortfall = Shortfall::of(record, record.total_amounts());
    }

    fn close(&mut self, span: TraceSpan, at: AxisPosition) -> anyhow::Result<()> {
        self.start_entry('E', at)?;
        let mut separator = r#","args":{"#;
        let amounts = span.amounts.iter().flatten();
        for (key, amount) in self.keys.iter().flatten().zip(amounts) {
            self.out.write_all(separator.as_bytes())?;
            json(self.out, key)?;
            match amount.value() {
                Some(value) => write!(self.out, ":{value}")?,
                None => write!(self.out, ":\"at least {}\"", amount.counted())?,
            }
            separator = ",";
        }
        Ok(self.out.write_all(match span.shortfall {
            Some(Shortfall::Lost) => br#","lost":true}}"#,
            Some(Shortfall::Unfinished) => br#","unfinished":true}}"#,
            None => b"}}",
        })?)
    }
}

fn json(out: &mut dyn Write, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(out, Inert))?)
}

/// Also escapes the characters that JSON allows and a terminal acts on.
struct Inert;

impl Formatter for Inert {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        while let Some((at, active)) = text.char_indices().find(|(_, c)| is_active(*c)) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(active))?;
            text = &text[at + active.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }
}
