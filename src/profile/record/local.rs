//! Finding the calling thread's recorder.

use std::cell::{Cell, RefCell};
use std::iter::successors;
use std::mem::ManuallyDrop;
use std::num::NonZeroU32;
use std::rc::Rc;

use super::recorder::Recorder;
use crate::sys::{self, RcSlot};

// Only `RELEASE` has a destructor, so the destructors of other thread-locals can still open spans.
thread_local! {
    /// The recorder that was used last.
    static CURRENT: RcSlot<Recorder> = const { RcSlot::new() };
    static ALL: ManuallyDrop<RefCell<Vec<Rc<Recorder>>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static ARE_HIDDEN: Cell<bool> = const { Cell::new(false) };
    static RELEASE: ReleaseAll = const { ReleaseAll };
}

/// Gives the thread's counters back when it ends.
struct ReleaseAll;

impl Drop for ReleaseAll {
    fn drop(&mut self) {
        // A second recorder's start would be charged to a span that is still open on the first.
        let holds_open_span = |recorder: &Rc<Recorder>| Rc::strong_count(recorder) > 1;
        release_all_but(|recorder| holds_open_span(recorder) && sys::at_thread_exit(release_all));
    }
}

/// Where a thread is in its life when it starts a recorder.
#[derive(Clone, Copy)]
pub(super) enum ThreadStage {
    Running,
    /// The thread's thread-locals are being destroyed.
    Exiting,
}

#[inline(always)]
pub(super) fn current(key: NonZeroU32) -> Option<Rc<Recorder>> {
    // Unlike `with`, this is inlined early enough for the access to need no call.
    CURRENT.try_with(|current| current.get(key)).ok()?
}

/// The recorder that was used last, or else any that has a span open.
#[inline(always)]
pub(super) fn any() -> Option<Rc<Recorder>> {
    CURRENT.with(RcSlot::any).or_else(any_in_span)
}

#[cold]
pub(super) fn any_in_span() -> Option<Rc<Recorder>> {
    let (_, recorder) = next_in_span(0, None).filter(|_| !are_hidden())?;
    Some(recorder)
}

/// Runs `work`, which must not unwind, as if the thread had no recorders and could start none. It is
/// given those that have a span open.
pub(super) fn with_recorders_hidden<T>(work: impl FnOnce(&[Rc<Recorder>]) -> T) -> T {
    let in_span = successors(next_in_span(0, None), |(at, _)| next_in_span(at + 1, None));
    let in_span: Vec<_> = in_span.map(|(_, recorder)| recorder).collect();
    let current = CURRENT.with(RcSlot::any);
    make_current(None);
    let were_hidden = ARE_HIDDEN.replace(true);
    let result = work(&in_span);
    ARE_HIDDEN.set(were_hidden);
    make_current(current.filter(|recorder| recorder.sink.is_recording()));
    result
}

pub(super) fn are_hidden() -> bool {
    ARE_HIDDEN.get()
}

/// The first recorder from position `start` on that has a span open, and its position.
pub(super) fn next_in_span(
    start: usize,
    except: Option<NonZeroU32>,
) -> Option<(usize, Rc<Recorder>)> {
    let is_in_span = |recorder: &Rc<Recorder>| {
        // `ALL` holds one reference, and `CURRENT` may hold one. Any others belong to open spans.
        let holders = Rc::strong_count(recorder);
        holders > 1 + usize::from(current(recorder.key).is_some()) && recorder.sink.is_recording()
    };
    ALL.with(|all| {
        let all = all.try_borrow().ok()?;
        let mut rest = all.iter().enumerate().skip(start);
        rest.find(|(_, recorder)| Some(recorder.key) != except && is_in_span(recorder))
            .map(|(at, recorder)| (at, Rc::clone(recorder)))
    })
}

pub(super) fn has_started(key: NonZeroU32) -> bool {
    ALL.with(|all| (all.try_borrow()).is_ok_and(|all| all.iter().any(|it| it.key == key)))
}

pub(super) fn make_current(recorder: Option<Rc<Recorder>>) {
    CURRENT.with(|current| current.set(recorder.map(|recorder| (recorder.key, recorder))));
}

/// Makes the recorder for `key` current, starting one if there is none. `None` if this is reached
/// again from within `start`, as it could be through an allocator.
pub(super) fn find_or_start(
    key: NonZeroU32,
    start: impl FnOnce(ThreadStage) -> Option<Rc<Recorder>>,
) -> Option<Rc<Recorder>> {
    let recorder = ALL.with(|all| {
        let mut all = all.try_borrow_mut().ok()?;
        if let Some(recorder) = all.iter().find(|recorder| recorder.key == key) {
            return Some(Rc::clone(recorder));
        }
        // Finished profilers may hold hardware registers that the new recorder needs.
        release(&mut all);
        let recorder = start(arrange_release()?)?;
        all.push(Rc::clone(&recorder));
        Some(recorder)
    })?;
    make_current(Some(Rc::clone(&recorder)));
    Some(recorder)
}

fn arrange_release() -> Option<ThreadStage> {
    match RELEASE.try_with(|_| ()) {
        Ok(()) => Some(ThreadStage::Running),
        Err(_) => sys::at_thread_exit(release_all).then_some(ThreadStage::Exiting),
    }
}

/// Gives back this thread's counters for profilers that have finished.
pub(super) fn release_finished() {
    let _ = ALL.with(|all| all.try_borrow_mut().map(|mut all| release(&mut all)));
}

fn release(all: &mut Vec<Rc<Recorder>>) {
    let before = all.len();
    all.retain(|recorder| recorder.sink.is_recording());
    if all.len() < before {
        make_current(None);
    }
}

fn release_all() {
    release_all_but(|_| false);
}

/// The list stays borrowed meanwhile, so an allocator that opens spans starts no new recorder.
fn release_all_but(keep: impl Fn(&Rc<Recorder>) -> bool) {
    ALL.with(|all| {
        if let Ok(mut all) = all.try_borrow_mut() {
            make_current(None);
            all.retain(keep);
            all.shrink_to_fit();
        }
    });
}
