//! Beginning and ending a span: the hot path.
//!
//! Each function here runs the same instructions every time, apart from what lies between a pause's
//! two readings. That is what lets the calibration take them off.

use std::rc::Rc;

use super::label::Label;
use super::pause::pause;
use super::recorder::{Recorder, SpanEntryPoints};
use crate::counter::{Handle, Reader};
use crate::profile::format::{Edge, PauseCause, tag};
use crate::sys::{self, EndReceiver, Full, Receiver, Relay, Stamp};

/// The cheapest entries that can read these counters.
pub(super) fn for_counters(counters: Option<&Handle>) -> SpanEntryPoints {
    let reader = match counters {
        Some(Handle::Reader(reader)) => Some(&**reader),
        _ => None,
    };
    match (
        reader.is_some(),
        counters.and_then(Handle::engine).is_some(),
    ) {
        (true, false) => Mode::<true, false>::entries(reader),
        (true, true) => Mode::<true, true>::entries(reader),
        (false, false) => Mode::<false, false>::entries(reader),
        (false, true) => Mode::<false, true>::entries(reader),
    }
}

/// How a record gets its readings. With `IS_SINGLE` one event is read, with no call beyond the reader's
/// own. With `HAS_ENGINE` the engine is activated while any span is open.
enum Mode<const IS_SINGLE: bool, const HAS_ENGINE: bool> {}

#[expect(improper_ctypes_definitions, reason = "only Rust calls them")]
impl<const IS_SINGLE: bool, const HAS_ENGINE: bool> Mode<IS_SINGLE, HAS_ENGINE> {
    fn entries(reader: Option<&Reader>) -> SpanEntryPoints {
        SpanEntryPoints {
            relay: Relay::new::<Self>(reader.map(Reader::routine)),
            begin_with: Self::begin_with,
        }
    }

    extern "C" fn begin_with(recorder: &Recorder, label: u64, argument: u64) -> u32 {
        Self::before_begin(recorder);
        let tag = Label::tag(label, recorder.origin, tag::MASK);
        Self::record(recorder, tag, Some(argument), None)
            .unwrap_or_else(|full| flush_after(recorder, Edge::BeginWithArgument, full))
    }

    /// Writes a record, and reads the counters if there is no `stamp` yet. Returns the record's offset, to
    /// which the buffer adds the kind of an end.
    #[inline(always)]
    fn record(
        recorder: &Recorder,
        tag: u32,
        argument: Option<u64>,
        stamp: Option<Stamp>,
    ) -> Result<u32, Full> {
        if let (Some(Stamp { value, epoch }), None) = (stamp, argument) {
            return recorder.buffer.append(tag, epoch.status(), value);
        }
        recorder.buffer.prepare(tag, argument);
        match IS_SINGLE {
            true => recorder.read_single(argument.is_some()),
            false => recorder.read_any(argument.is_some()),
        }
    }

    #[inline(always)]
    fn before_begin(recorder: &Recorder) {
        if HAS_ENGINE && recorder.open_spans.replace(recorder.open_spans.get() + 1) == 0 {
            recorder.activate();
        }
    }

    #[inline(always)]
    fn after_end(recorder: &Recorder) {
        if HAS_ENGINE && recorder.open_spans.replace(recorder.open_spans.get() - 1) == 1 {
            recorder.deactivate();
        }
    }

    #[cold]
    #[inline(never)]
    extern "C" fn end_and_flush(recorder: Rc<Recorder>, full: Full) {
        flush_after(&recorder, Edge::End, full);
        Self::after_end(&recorder);
    }

    #[cold]
    #[inline(never)]
    extern "C" fn drop_last(_: Rc<Recorder>) {}
}

impl<const IS_SINGLE: bool, const HAS_ENGINE: bool> Receiver<Recorder>
    for Mode<IS_SINGLE, HAS_ENGINE>
{
    #[inline(always)]
    fn begin(recorder: &Recorder, label: u64, stamp: Option<Stamp>) -> u32 {
        Self::before_begin(recorder);
        Self::record(recorder, Label::tag(label, recorder.origin, 0), None, stamp)
            .unwrap_or_else(|full| flush_after(recorder, Edge::Begin, full))
    }
}

impl<const IS_SINGLE: bool, const HAS_ENGINE: bool> EndReceiver<Recorder>
    for Mode<IS_SINGLE, HAS_ENGINE>
{
    #[inline(always)]
    fn end(recorder: Rc<Recorder>, end_tag: u32, stamp: Option<Stamp>) {
        if let Err(full) = Self::record(&recorder, end_tag, None, stamp) {
            return Self::end_and_flush(recorder, full);
        }
        Self::after_end(&recorder);
        if let Some(last) = sys::drop_unless_last(recorder) {
            Self::drop_last(last);
        }
    }
}

#[cold]
#[inline(never)]
extern "C" fn flush_after(recorder: &Recorder, edge: Edge, full: Full) -> u32 {
    let offset = recorder.buffer.settle(full);
    pause(recorder, PauseCause::FlushAfter(edge), &mut || ());
    offset
}
