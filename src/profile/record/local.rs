//! Finding the calling thread's recorder.

use std::cell::RefCell;
use std::num::NonZeroU32;
use std::rc::Rc;

use super::recorder::Recorder;
use crate::sys::RcSlot;

thread_local! {
    /// The recorder that was used last.
    static CURRENT: RcSlot<Recorder> = const { RcSlot::new() };
    static ALL: Recorders = const { Recorders(RefCell::new(Vec::new())) };
}

/// Gives the thread's counters back when it ends.
struct Recorders(RefCell<Vec<Rc<Recorder>>>);

impl Drop for Recorders {
    fn drop(&mut self) {
        make_current(None);
    }
}

#[inline(always)]
pub(super) fn current(key: NonZeroU32) -> Option<Rc<Recorder>> {
    CURRENT.with(|current| current.get(key))
}

pub(super) fn make_current(recorder: Option<Rc<Recorder>>) {
    CURRENT.with(|current| current.set(recorder.map(|recorder| (recorder.key, recorder))));
}

/// Makes the recorder for `key` current, starting one if there is none. `None` while the thread is
/// ending, or if this is reached again from within `start`, as it could be through an allocator.
pub(super) fn find_or_start(
    key: NonZeroU32,
    start: impl FnOnce() -> Option<Rc<Recorder>>,
) -> Option<Rc<Recorder>> {
    let recorder = ALL.try_with(|all| {
        let mut all = all.0.try_borrow_mut().ok()?;
        if let Some(recorder) = all.iter().find(|recorder| recorder.key == key) {
            return Some(Rc::clone(recorder));
        }
        // Their counters could be in the new one's way.
        release(&mut all);
        let recorder = start()?;
        all.push(Rc::clone(&recorder));
        Some(recorder)
    });
    let recorder = recorder.ok()??;
    make_current(Some(Rc::clone(&recorder)));
    Some(recorder)
}

/// Gives back this thread's counters for profilers that have finished.
pub(super) fn release_finished() {
    let _ = ALL.try_with(|all| all.0.try_borrow_mut().map(|mut all| release(&mut all)));
}

fn release(all: &mut Vec<Rc<Recorder>>) {
    let before = all.len();
    all.retain(|recorder| recorder.sink.is_recording());
    if all.len() < before {
        make_current(None);
    }
}
