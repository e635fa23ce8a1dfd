//! One thread's counters and buffer: the hot path.
//!
//! Each function here runs the same instructions every time, apart from what lies between a pause's
//! two readings. That is what lets the calibration take them off.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use super::Label;
use super::sink::Sink;
use crate::profile::format::{Edge, PauseCause, tag};
use crate::sys::{Gap, Stepping, Tape, Token};
use crate::{Builder, Event, GroupReader, Reader, Result};

/// Takes a label's bits with the record's kind, and the argument. Returns the tag that ends the span.
type Begin = fn(&Recorder, u64, u64) -> u32;

pub(super) struct Recorder {
    pub key: u32,
    /// Chosen once for the kind of counters, so that a span does not ask again.
    pub begin: Begin,
    pub begin_with: Begin,
    pub end: fn(Rc<Self>, u32),
    pub tape: Tape,
    pub sink: Arc<Sink>,
    /// The thread's number in the file, once it is calibrated.
    pub thread: OnceCell<u32>,
    origin: Label,
    counters: Counters,
    open_spans: Cell<usize>,
    stepping: RefCell<Option<Stepping>>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "a box would cost the hot path a load"
)]
pub(super) enum Counters {
    One(Reader),
    Several(GroupReader),
    /// They could not be opened on this thread.
    None,
}

impl Counters {
    pub fn open(builder: &Builder) -> Result<Self> {
        match builder.events()?[..] {
            [_] => builder.clone().reader().map(Self::One),
            _ => builder.clone().group_reader().map(Self::Several),
        }
    }
}

impl Recorder {
    pub fn new(sink: Arc<Sink>, counters: Counters) -> Self {
        let is_stepped = matches!(&counters, Counters::One(reader) if reader.event() == Event::INSTRUCTIONS_STEPPED);
        let (begin, begin_with, end): (Begin, Begin, fn(Rc<Self>, u32)) = match is_stepped {
            false => (Self::begin::<false>, Self::begin::<true>, Self::end),
            true => (
                Self::begin_stepped::<false>,
                Self::begin_stepped::<true>,
                Self::end_stepped,
            ),
        };
        Self {
            key: sink.header.key,
            begin,
            begin_with,
            end,
            tape: Tape::new(),
            origin: Label::new(sink.header.key, 0),
            sink,
            thread: OnceCell::new(),
            counters,
            open_spans: Cell::new(0),
            stepping: RefCell::new(None),
        }
    }

    #[inline(always)]
    fn begin<const HAS_ARGUMENT: bool>(&self, label: u64, argument: u64) -> u32 {
        let (edge, kind_mask) = if HAS_ARGUMENT {
            (Edge::BeginWithArgument, tag::MASK)
        } else {
            (Edge::Begin, 0)
        };
        self.tape.prepare(
            Label::tag(label, self.origin, kind_mask),
            HAS_ARGUMENT.then_some(argument),
        );
        match self.read_onto_tape(HAS_ARGUMENT) {
            (offset, false) => offset | tag::END,
            (offset, true) => self.flush_after(edge, offset | tag::END),
        }
    }

    #[inline(always)]
    fn record_end(&self, end_tag: u32) {
        self.tape.prepare(end_tag, None);
        if let (_, true) = self.read_onto_tape(false) {
            self.flush_after(Edge::End, 0);
        }
    }

    fn end(self: Rc<Self>, end_tag: u32) {
        self.record_end(end_tag);
    }

    fn begin_stepped<const HAS_ARGUMENT: bool>(&self, label: u64, argument: u64) -> u32 {
        if self.open_spans.replace(self.open_spans.get() + 1) == 0 {
            self.switch_stepping(true);
        }
        self.begin::<HAS_ARGUMENT>(label, argument)
    }

    fn end_stepped(self: Rc<Self>, end_tag: u32) {
        self.record_end(end_tag);
        if self.open_spans.replace(self.open_spans.get() - 1) == 1 {
            self.switch_stepping(false);
        }
    }

    #[inline(never)]
    fn switch_stepping(&self, on: bool) {
        self.stepping.replace(match &self.counters {
            Counters::One(reader) if on => reader.begin_stepping(),
            _ => None,
        });
    }

    #[inline(always)]
    fn read_onto_tape(&self, has_argument: bool) -> (u32, bool) {
        match &self.counters {
            Counters::One(reader) => {
                let (status, value) = reader.read().raw();
                self.tape.commit(has_argument, status, [value])
            }
            _ => self.read_several_onto_tape(has_argument),
        }
    }

    #[inline(never)]
    fn read_several_onto_tape(&self, has_argument: bool) -> (u32, bool) {
        if let Counters::Several(readers) = &self.counters {
            let reading = readers.read();
            let (status, values) = reading.raw();
            return self.tape.commit(has_argument, status, values);
        }
        let status = Token::FORKED.failed(Gap::Absent).status();
        self.tape.commit(
            has_argument,
            status,
            self.sink.header.events.iter().map(|_| 0),
        )
    }

    /// Returns `result`, so that the caller can jump here and keep nothing.
    #[cold]
    #[inline(never)]
    fn flush_after(&self, edge: Edge, result: u32) -> u32 {
        self.pause(PauseCause::FlushAfter(edge), &mut || ());
        result
    }

    /// Does `work`, and flushes if that is due, between two readings that keep both out of every span.
    #[inline(never)]
    pub fn pause(&self, cause: PauseCause, work: &mut dyn FnMut()) {
        self.tape
            .prepare((cause.index() as u32) << tag::BITS | tag::PAUSE, None);
        self.read_onto_tape(false);
        work();
        self.flush_if_due();
        self.tape.prepare(tag::RESUME, None);
        self.read_onto_tape(false);
    }

    #[inline(never)]
    fn flush_if_due(&self) {
        if let (true, Some(thread)) = (self.tape.is_nearly_full(), self.thread.get()) {
            self.sink.flush(*thread, &self.tape);
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.get() {
            self.sink.end_thread(*thread);
        }
    }
}
