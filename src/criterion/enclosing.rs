//! The thread's enclosure, which lasts from one `Criterion` to the next, as a pool of threads does.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use crate::counter::instrumented::{Attributor, Enclosure};
use crate::sys::translate::Suspension;

#[derive(Default)]
struct State {
    /// Declared first, because it must end before the enclosure does.
    suspension: Option<Suspension>,
    enclosure: Option<Enclosure>,
}

thread_local! {
    static STATE: ManuallyDrop<RefCell<State>> = ManuallyDrop::default();
}

/// Opens, resumes or renews the enclosure. Returns the threads that it does not count.
pub(super) fn enter(attributor: Attributor) -> Vec<u32> {
    STATE.with(|state| {
        let mut state = state.borrow_mut();
        state.suspension = None;
        let enclosure = (state.enclosure).get_or_insert_with(|| Enclosure::open(attributor));
        enclosure.renew();
        enclosure.strangers().to_vec()
    })
}

/// Lets this thread run natively, since other code may time itself before the next `Criterion`.
pub(super) fn leave() {
    STATE.with(|state| {
        let mut state = state.borrow_mut();
        if state.enclosure.is_some() {
            state.suspension.get_or_insert_with(Suspension::begin);
        }
    });
}

/// Lets all threads run natively, since another event would measure the translator.
pub(super) fn close() {
    STATE.with(|state| drop(state.take()));
}
