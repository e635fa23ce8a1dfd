//! One thread's counters and buffer: the hot path.
//!
//! Each function here runs the same instructions every time, apart from what lies between a pause's
//! two readings. That is what lets the calibration take them off.

use std::cell::{Cell, OnceCell};
use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::rc::Rc;
use std::sync::Arc;

use super::sink::Sink;
use super::{Label, local};
use crate::counter::Handle;
use crate::counter::instrumented::{Activation, Engine};
use crate::profile::format::{Edge, PauseCause, tag};
use crate::sys::{FirstRead, Full, RecordBuffer, Stamp};

/// The ways in, chosen once for the kind of counters. They cannot unwind, which spares their callers
/// the clean-up code. A `begin` takes a label's bits with the record's kind, and returns the tag that
/// `end` takes.
pub(super) struct Entries {
    pub begin: extern "C" fn(&Recorder, u64) -> u32,
    pub begin_with: extern "C" fn(&Recorder, u64, u64) -> u32,
    #[expect(improper_ctypes_definitions, reason = "only Rust calls it")]
    pub end: extern "C" fn(Rc<Recorder>, u32),
}

/// How a record gets its readings.
trait Mode {
    /// Completes the prepared record. Returns its offset, to which the buffer adds the kind of an end.
    #[inline(always)]
    fn read(recorder: &Recorder, has_argument: bool) -> Result<u32, Full> {
        recorder.read_any(has_argument)
    }

    #[inline(always)]
    fn before_begin(_: &Recorder) {}

    #[inline(always)]
    fn after_end(_: &Recorder) {}
}

/// Any counters.
enum General {}

impl Mode for General {}

/// One event, with no call beyond the reader's own.
enum Single {}

impl Mode for Single {
    #[inline(always)]
    fn read(recorder: &Recorder, has_argument: bool) -> Result<u32, Full> {
        let Stamp { value, epoch } = recorder.first_read.read();
        recorder
            .buffer
            .commit(has_argument, epoch.status(), [value])
    }
}

/// Reads as `M` does, with the engine activated while any span is open.
struct Activated<M>(PhantomData<M>);

impl<M: Mode> Mode for Activated<M> {
    #[inline(always)]
    fn read(recorder: &Recorder, has_argument: bool) -> Result<u32, Full> {
        M::read(recorder, has_argument)
    }

    #[inline(always)]
    fn before_begin(recorder: &Recorder) {
        if recorder.open_spans.replace(recorder.open_spans.get() + 1) == 0 {
            recorder.activate();
        }
    }

    #[inline(always)]
    fn after_end(recorder: &Recorder) {
        if recorder.open_spans.replace(recorder.open_spans.get() - 1) == 1 {
            recorder.deactivate();
        }
    }
}

impl Entries {
    #[expect(improper_ctypes_definitions, reason = "only Rust calls them")]
    fn of<M: Mode>() -> Self {
        extern "C" fn begin<M: Mode>(recorder: &Recorder, label: u64) -> u32 {
            M::before_begin(recorder);
            recorder.record::<M>(Edge::Begin, Label::tag(label, recorder.origin, 0), None)
        }

        extern "C" fn begin_with<M: Mode>(recorder: &Recorder, label: u64, argument: u64) -> u32 {
            M::before_begin(recorder);
            recorder.record::<M>(
                Edge::BeginWithArgument,
                Label::tag(label, recorder.origin, tag::MASK),
                Some(argument),
            )
        }

        extern "C" fn end<M: Mode>(recorder: Rc<Recorder>, end_tag: u32) {
            recorder.buffer.prepare(end_tag, None);
            match M::read(&recorder, false) {
                Err(full) => end_and_flush::<M>(recorder, full),
                // With the last reference out of the way, dropping this one is a bare decrement.
                Ok(_) if Rc::strong_count(&recorder) == 1 => end_last::<M>(recorder),
                Ok(_) => M::after_end(&recorder),
            }
        }

        #[cold]
        #[inline(never)]
        extern "C" fn end_last<M: Mode>(recorder: Rc<Recorder>) {
            M::after_end(&recorder);
        }

        #[cold]
        #[inline(never)]
        extern "C" fn end_and_flush<M: Mode>(recorder: Rc<Recorder>, full: Full) {
            recorder.flush_after(Edge::End, full);
            M::after_end(&recorder);
        }

        Self {
            begin: begin::<M>,
            begin_with: begin_with::<M>,
            end: end::<M>,
        }
    }
}

pub(super) struct Recorder {
    pub key: NonZeroU32,
    pub entries: Entries,
    pub buffer: RecordBuffer,
    pub sink: Arc<Sink>,
    /// The thread's number in the file, once it is calibrated.
    pub thread: OnceCell<u32>,
    origin: Label,
    /// `None` if they could not be opened on this thread.
    counters: Option<Handle>,
    /// Reads the counter, if there is just one.
    first_read: FirstRead,
    open_spans: Cell<usize>,
    activation: Cell<Option<Activation>>,
}

impl Recorder {
    pub fn new(key: NonZeroU32, sink: Arc<Sink>, counters: Option<Handle>) -> Self {
        let entries = match (&counters, counters.as_ref().and_then(Handle::engine)) {
            (Some(Handle::Reader(_)), None) => Entries::of::<Single>(),
            (Some(Handle::Reader(_)), Some(_)) => Entries::of::<Activated<Single>>(),
            (_, None) => Entries::of::<General>(),
            (_, Some(_)) => Entries::of::<Activated<General>>(),
        };
        Self {
            key,
            entries,
            buffer: RecordBuffer::new(tag::END),
            origin: Label::new(sink.header.key, 0),
            sink,
            thread: OnceCell::new(),
            first_read: match &counters {
                Some(Handle::Reader(reader)) => reader.first_read(),
                _ => FirstRead::absent(),
            },
            counters,
            open_spans: Cell::new(0),
            activation: Cell::new(None),
        }
    }

    #[inline(always)]
    fn record<M: Mode>(&self, edge: Edge, tag: u32, argument: Option<u64>) -> u32 {
        self.buffer.prepare(tag, argument);
        M::read(self, argument.is_some()).unwrap_or_else(|full| self.flush_after(edge, full))
    }

    #[inline(always)]
    fn engine(&self) -> Option<Engine> {
        self.counters.as_ref()?.engine()
    }

    #[inline(never)]
    fn activate(&self) {
        let mut engine = self.engine().filter(|_| self.sink.is_recording());
        let is_calibrating = self.thread.get().is_none();
        if is_calibrating {
            engine = engine.map(Engine::with_default_limit);
        }
        self.activation.set(engine.map(Engine::activate));
    }

    #[inline(never)]
    fn deactivate(&self) {
        self.activation.set(None);
    }

    #[inline(never)]
    fn read_any(&self, has_argument: bool) -> Result<u32, Full> {
        match &self.counters {
            Some(Handle::Reader(_)) => return Single::read(self, has_argument),
            Some(Handle::GroupReader(readers)) => {
                let reading = readers.read();
                let (status, values) = reading.raw();
                return self.buffer.commit(has_argument, status, values);
            }
            Some(Handle::Group(_)) | None => {}
        }
        let status = self.first_read.read().epoch.status();
        self.buffer.commit(
            has_argument,
            status,
            self.sink.header.events.iter().map(|_| 0),
        )
    }

    #[cold]
    #[inline(never)]
    extern "C" fn flush_after(&self, edge: Edge, full: Full) -> u32 {
        let offset = self.buffer.settle(full);
        self.pause(PauseCause::FlushAfter(edge), &mut || ());
        offset
    }

    /// Does `work`, and flushes if that is due, between two readings that keep both out of every span.
    #[inline(always)]
    pub fn pause(&self, cause: PauseCause, work: &mut dyn FnMut()) {
        self.pause_with_others(cause, self.key, 0, work);
    }

    /// Also pauses the thread's recorders from position `next` on, apart from the one that was paused
    /// `first`. All of them read before any suspends its engine, which they may share.
    #[inline(never)]
    fn pause_with_others(
        &self,
        cause: PauseCause,
        first: NonZeroU32,
        next: usize,
        work: &mut dyn FnMut(),
    ) {
        self.buffer
            .prepare((cause.index() as u32) << tag::BITS | tag::PAUSE, None);
        let _ = self
            .read_any(false)
            .map_err(|full| self.buffer.settle(full));
        let mut work = || {
            let _suspended = self.engine().map(Engine::suspend);
            work();
            self.flush_if_due();
        };
        match local::next_in_span(next, Some(first)) {
            Some((at, other)) => {
                other.pause_with_others(PauseCause::Label, first, at + 1, &mut work)
            }
            None => work(),
        }
        self.buffer.prepare(tag::RESUME, None);
        let _ = self
            .read_any(false)
            .map_err(|full| self.buffer.settle(full));
    }

    #[inline(never)]
    fn flush_if_due(&self) {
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
