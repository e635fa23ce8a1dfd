//! One thread's counters and buffer.

use std::cell::{Cell, OnceCell};
use std::num::NonZeroU32;
use std::sync::Arc;

use super::label::Label;
use super::sink::Sink;
use crate::counter::Handle;
use crate::counter::instrumented::{Activation, Engine};
use crate::profile::format::tag;
use crate::sys::{Full, RecordBuffer, Relay, Stamp};

/// The functions that begin and end a span, chosen once for the kind of counters. They are
/// `extern "C"` so that they cannot unwind, which spares their callers the clean-up code. A `begin`
/// takes a label's bits with the record's kind, and returns the tag that `end` takes.
pub(super) struct SpanEntryPoints {
    /// Begins a span with no argument, and ends any span. It also reads the counter, if there is just one.
    pub relay: Relay<Recorder>,
    pub begin_with: extern "C" fn(&Recorder, u64, u64) -> u32,
}

pub(super) struct Recorder {
    pub key: NonZeroU32,
    pub entries: SpanEntryPoints,
    pub buffer: RecordBuffer,
    pub sink: Arc<Sink>,
    /// The thread's number in the file, once it is calibrated.
    pub thread: OnceCell<u32>,
    /// The profiler's label 0, against which other labels are checked.
    pub origin: Label,
    /// `None` if they could not be opened on this thread.
    counters: Option<Handle>,
    pub open_spans: Cell<usize>,
    activation: Cell<Option<Activation>>,
}

impl Recorder {
    pub fn new(
        key: NonZeroU32,
        sink: Arc<Sink>,
        counters: Option<Handle>,
        entries: SpanEntryPoints,
    ) -> Self {
        Self {
            key,
            entries,
            buffer: RecordBuffer::new(tag::END),
            origin: Label::new(sink.header.key, 0),
            sink,
            thread: OnceCell::new(),
            counters,
            open_spans: Cell::new(0),
            activation: Cell::new(None),
        }
    }

    #[inline(always)]
    pub fn engine(&self) -> Option<Engine> {
        self.counters.as_ref()?.engine()
    }

    #[inline(never)]
    pub fn activate(&self) {
        let mut engine = self.engine().filter(|_| self.sink.is_recording());
        let is_calibrating = self.thread.get().is_none();
        if is_calibrating {
            engine = engine.map(Engine::with_default_limit);
        }
        self.activation.set(engine.map(Engine::activate));
    }

    #[inline(never)]
    pub fn deactivate(&self) {
        self.activation.set(None);
    }

    #[inline(always)]
    pub fn read_single(&self, has_argument: bool) -> Result<u32, Full> {
        let Stamp { value, epoch } = self.entries.relay.read();
        self.buffer.commit(has_argument, epoch.status(), [value])
    }

    #[inline(never)]
    pub fn read_any(&self, has_argument: bool) -> Result<u32, Full> {
        match &self.counters {
            Some(Handle::Reader(_)) => return self.read_single(has_argument),
            Some(Handle::GroupReader(readers)) => {
                let reading = readers.read();
                let (status, values) = reading.raw();
                return self.buffer.commit(has_argument, status, values);
            }
            Some(Handle::Group(_)) | None => {}
        }
        let status = self.entries.relay.read().epoch.status();
        self.buffer.commit(
            has_argument,
            status,
            self.sink.header.events.iter().map(|_| 0),
        )
    }

    /// Records a reading that neither begins nor ends a span.
    #[inline(always)]
    pub fn mark(&self, tag: u32) {
        self.buffer.prepare(tag, None);
        _ = self.read_any(false).map_err(|it| self.buffer.settle(it));
    }

    #[inline(never)]
    pub fn flush_if_due(&self) {
        if let (true, Some(thread)) = (self.buffer.is_nearly_full(), self.thread.get()) {
            self.sink.flush(*thread, &self.buffer);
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
