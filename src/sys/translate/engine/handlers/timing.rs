//! When the wrappers go on and come off.
//!
//! They come off when the last region ends, so that the program finds its own handlers again. In a burst
//! of short regions they stay, as the system calls would take several times as long as a region.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::{ptr, thread};

use super::wrappers;
use crate::sys::os::raw::change_mask;
use crate::sys::os::{at_process_exit, thread_id};
use crate::sys::translate::engine::pool;
use crate::sys::translate::engine::pool::translator::{Shared, TimeAway};
use crate::sys::translate::engine::process::procfs;
use crate::sys::translate::engine::switch::ASYNCHRONOUS_SIGNALS;

const OFF: u32 = 0;
const ON: u32 = u32::MAX;

/// `ON`, `OFF`, or the id of the thread that is taking the wrappers off.
///
/// A thread takes its translator and then reads this. One that unwraps writes this and then looks for
/// translators in use. So at least one of the two sees the other.
static STATE: AtomicU32 = AtomicU32::new(OFF);

/// Call it when a thread that holds a translator is about to run in it.
#[inline]
pub(crate) fn wrap_after(absence: TimeAway) {
    if absence != TimeAway::Brief || STATE.load(SeqCst) != ON {
        wrap(absence);
    }
}

fn wrap(absence: TimeAway) {
    let state = loop {
        match STATE.load(SeqCst) {
            state @ (ON | OFF) => break state,
            // After a fork that thread is gone, and in a handler it may be this one.
            other if other == thread_id() || procfs::is_gone(other) => break other,
            _ => thread::yield_now(),
        }
    };
    // Asking about every signal each time would cost too much, and faults matter most.
    match absence {
        TimeAway::Brief | TimeAway::Long => wrappers::wrap_faults(),
        TimeAway::WithPageFault => wrappers::wrap_all(),
    }
    let _ = STATE.compare_exchange(state, ON, SeqCst, SeqCst);
}

/// A burst leaves the wrappers on, and they must not outlive a library that is unloaded.
pub(crate) fn unwrap_at_exit() {
    static IS_ARRANGED: AtomicBool = AtomicBool::new(false);

    extern "C" fn unwrap() {
        unwrap_unless_needed(ptr::null());
    }

    if !IS_ARRANGED.swap(true, SeqCst) {
        at_process_exit(unwrap);
    }
}

/// Call it when a thread's last region has ended, and before the thread lets go of `its_translator`.
#[cold]
pub(crate) fn unwrap_unless_needed(its_translator: *const Shared) {
    let are_needed =
        || pool::all().any(|it| !ptr::eq(it, its_translator) && it.membership.is_in_use());
    if are_needed() {
        return;
    }
    // A handler that never returned would leave other threads waiting.
    let mask = change_mask(libc::SIG_BLOCK, ASYNCHRONOUS_SIGNALS);
    if STATE
        .compare_exchange(ON, thread_id(), SeqCst, SeqCst)
        .is_ok()
    {
        let must_stay = are_needed();
        if !must_stay {
            wrappers::unwrap_all();
        }
        STATE.store(if must_stay { ON } else { OFF }, SeqCst);
    }
    let _ = mask.and_then(|mask| change_mask(libc::SIG_SETMASK, mask));
}
