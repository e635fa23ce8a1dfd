//! Beginning and ending a span: the hot path.
//!
//! Each function here runs the same instructions every time, apart from what lies between a pause's
//! two readings. That is what lets the calibration take them off.

use std::marker::PhantomData;
use std::rc::Rc;

use super::label::Label;
use super::pause::pause;
use super::recorder::{Recorder, SpanEntryPoints};
use crate::counter::Handle;
use crate::profile::format::{Edge, PauseCause, tag};
use crate::sys::{self, EndReceiver, FirstRead, Full, Receiver, Relay, Stamp};

/// The cheapest entries that can read these counters.
pub(super) fn for_counters(counters: Option<&Handle>) -> SpanEntryPoints {
    let read = match counters {
        Some(Handle::Reader(reader)) => reader.first_read(),
        _ => FirstRead::absent(),
    };
    match (counters, counters.and_then(Handle::engine)) {
        (Some(Handle::Reader(_)), None) => SpanEntryPoints::of::<Single>(read),
        (Some(Handle::Reader(_)), Some(_)) => SpanEntryPoints::of::<Activated<Single>>(read),
        (_, None) => SpanEntryPoints::of::<General>(read),
        (_, Some(_)) => SpanEntryPoints::of::<Activated<General>>(read),
    }
}

/// How a record gets its readings.
trait ReadMode {
    /// Completes the prepared record. Returns its offset, to which the buffer adds the kind of an end.
    #[inline(always)]
    fn read(recorder: &Recorder, has_argument: bool) -> Result<u32, Full> {
        recorder.read_any(has_argument)
    }

    #[inline(always)]
    fn before_begin(_: &Recorder) {}

    #[inline(always)]
    fn after_end(_: &Recorder) {}

    /// Does `after_end`, and drops the span's reference.
    #[inline(always)]
    #[expect(improper_ctypes_definitions, reason = "only Rust calls it")]
    fn release(recorder: Rc<Recorder>) {
        #[cold]
        #[inline(never)]
        extern "C" fn drop_last(_: Rc<Recorder>) {}

        Self::after_end(&recorder);
        if let Some(last) = sys::drop_unless_last(recorder) {
            drop_last(last);
        }
    }
}

/// Reads any counters.
enum General {}

impl ReadMode for General {}

/// Reads one event, with no call beyond the reader's own.
enum Single {}

impl ReadMode for Single {
    #[inline(always)]
    fn read(recorder: &Recorder, has_argument: bool) -> Result<u32, Full> {
        recorder.read_single(has_argument)
    }
}

/// Reads as `M` does, with the engine activated while any span is open.
struct Activated<M>(PhantomData<M>);

impl<M: ReadMode> ReadMode for Activated<M> {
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

impl SpanEntryPoints {
    fn of<M: ReadMode>(read: FirstRead) -> Self {
        extern "C" fn begin_with<M: ReadMode>(
            recorder: &Recorder,
            label: u64,
            argument: u64,
        ) -> u32 {
            M::before_begin(recorder);
            let tag = Label::tag(label, recorder.origin, tag::MASK);
            recorder.buffer.prepare(tag, Some(argument));
            M::read(recorder, true)
                .unwrap_or_else(|full| recorder.flush_after(Edge::BeginWithArgument, full))
        }

        Self {
            relay: Relay::new::<M>(read),
            begin_with: begin_with::<M>,
        }
    }
}

impl<M: ReadMode> Receiver<Recorder> for M {
    #[inline(always)]
    fn begin(recorder: &Recorder, label: u64, stamp: Option<Stamp>) -> u32 {
        M::before_begin(recorder);
        let recorded = recorder.record::<M>(Label::tag(label, recorder.origin, 0), stamp);
        recorded.unwrap_or_else(|full| recorder.flush_after(Edge::Begin, full))
    }
}

impl<M: ReadMode> EndReceiver<Recorder> for M {
    #[inline(always)]
    #[expect(improper_ctypes_definitions, reason = "only Rust calls it")]
    fn end(recorder: Rc<Recorder>, end_tag: u32, stamp: Option<Stamp>) {
        #[cold]
        #[inline(never)]
        extern "C" fn end_and_flush<M: ReadMode>(recorder: Rc<Recorder>, full: Full) {
            recorder.flush_after(Edge::End, full);
            M::after_end(&recorder);
        }

        match recorder.record::<M>(end_tag, stamp) {
            Err(full) => end_and_flush::<M>(recorder, full),
            Ok(_) => M::release(recorder),
        }
    }
}

impl Recorder {
    /// Writes a record with no argument, and reads the counters if there is no `stamp` yet.
    #[inline(always)]
    fn record<M: ReadMode>(&self, tag: u32, stamp: Option<Stamp>) -> Result<u32, Full> {
        if let Some(Stamp { value, epoch }) = stamp {
            return self.buffer.append(tag, epoch.status(), value);
        }
        self.buffer.prepare(tag, None);
        M::read(self, false)
    }

    #[cold]
    #[inline(never)]
    extern "C" fn flush_after(&self, edge: Edge, full: Full) -> u32 {
        let offset = self.buffer.settle(full);
        pause(self, PauseCause::FlushAfter(edge), &mut || ());
        offset
    }
}
