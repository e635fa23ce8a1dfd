//! Beginning and ending a span: the hot path.
//!
//! Each function here runs the same instructions every time, apart from what lies between a pause's
//! two readings. That is what lets the calibration take them off.

use std::cell::Cell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::label::Label;
use super::pause::pause;
use super::recorder::{Recorder, SpanEntryPoints};
use crate::counter::Handle;
use crate::profile::format::{Edge, PauseCause, tag};
use crate::sys::{self, Full};

/// The cheapest entries that can read these counters.
pub(super) fn for_counters(counters: Option<&Handle>) -> SpanEntryPoints {
    match (counters, counters.and_then(Handle::engine)) {
        (Some(Handle::Reader(_)), None) => SpanEntryPoints::of::<Single>(),
        (Some(Handle::Reader(_)), Some(_)) => SpanEntryPoints::of::<Activated<Single>>(),
        (_, None) => SpanEntryPoints::of::<General>(),
        (_, Some(_)) => SpanEntryPoints::of::<Activated<General>>(),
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
    #[expect(improper_ctypes_definitions, reason = "only Rust calls them")]
    fn of<M: ReadMode>() -> Self {
        extern "C" fn begin<M: ReadMode>(recorder: &Recorder, label: u64) -> u32 {
            M::before_begin(recorder);
            recorder.record::<M>(Edge::Begin, Label::tag(label, recorder.origin, 0), None)
        }

        extern "C" fn begin_with<M: ReadMode>(
            recorder: &Recorder,
            label: u64,
            argument: u64,
        ) -> u32 {
            M::before_begin(recorder);
            recorder.record::<M>(
                Edge::BeginWithArgument,
                Label::tag(label, recorder.origin, tag::MASK),
                Some(argument),
            )
        }

        extern "C" fn end<M: ReadMode>(recorder: Rc<Recorder>, end_tag: u32) {
            recorder.buffer.prepare(end_tag, None);
            match M::read(&recorder, false) {
                Err(full) => end_and_flush::<M>(recorder, full),
                Ok(_) => M::release(recorder),
            }
        }

        #[cold]
        #[inline(never)]
        extern "C" fn end_and_flush<M: ReadMode>(recorder: Rc<Recorder>, full: Full) {
            recorder.flush_after(Edge::End, full);
            M::after_end(&recorder);
        }

        Self {
            begin: begin::<M>,
            begin_with: begin_with::<M>,
            end: Cell::new(end::<M>),
        }
    }
}

impl Recorder {
    #[inline(always)]
    fn record<M: ReadMode>(&self, edge: Edge, tag: u32, argument: Option<u64>) -> u32 {
        self.buffer.prepare(tag, argument);
        M::read(self, argument.is_some()).unwrap_or_else(|full| self.flush_after(edge, full))
    }

    #[cold]
    #[inline(never)]
    extern "C" fn flush_after(&self, edge: Edge, full: Full) -> u32 {
        let offset = self.buffer.settle(full);
        pause(self, PauseCause::FlushAfter(edge), &mut || ());
        offset
    }
}
