//! Keeping work out of every span, by recording a reading on either side of it.

use std::num::NonZeroU32;

use super::local;
use super::recorder::Recorder;
use crate::counter::instrumented::Engine;
use crate::profile::format::{PauseCause, tag};

/// Does `work` without counting it in the thread's open spans, whichever profilers they belong to.
#[inline(always)]
pub(super) fn outside_spans(work: &mut dyn FnMut()) {
    match local::any() {
        Some(recorder) => pause(&recorder, PauseCause::Label, work),
        None => work(),
    }
}

/// Does `work`, and flushes if that is due, between two readings that keep both out of every span.
#[inline(always)]
pub(super) fn pause(recorder: &Recorder, cause: PauseCause, work: &mut dyn FnMut()) {
    pause_with_others(recorder, cause, recorder.key, 0, work);
}

/// Also pauses the thread's recorders from position `next` on, apart from the one that was paused
/// `first`. All of them read before any suspends its engine, which they may share.
#[inline(never)]
fn pause_with_others(
    recorder: &Recorder,
    cause: PauseCause,
    first: NonZeroU32,
    next: usize,
    work: &mut dyn FnMut(),
) {
    recorder.mark((cause.index() as u32) << tag::BITS | tag::PAUSE);
    let mut work = || {
        let _suspended = recorder.engine().map(Engine::suspend);
        work();
        recorder.flush_if_due();
    };
    match local::next_in_span(next, Some(first)) {
        Some((at, other)) => pause_with_others(&other, PauseCause::Label, first, at + 1, &mut work),
        None => work(),
    }
    recorder.mark(tag::RESUME);
}
