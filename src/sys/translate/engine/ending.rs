//! Sending a thread back to native code before its guards are dropped.

use super::family;
use super::pool::translator::Translator;
use crate::sys::missing::Missing;

/// Ends the counting, for a reason or because the thread is done. Returns `address`.
///
/// The registers and the stack are the program's own, so its original code can simply take over.
pub(super) fn go_native(translator: &Translator, address: u64, stop: Option<Missing>) -> u64 {
    stop_counting(translator, stop);
    address
}

pub(super) fn stop_counting(translator: &Translator, stop: Option<Missing>) {
    let held = &translator.held;
    held.stop.set(stop);
    if held.is_inherited.replace(false) {
        family::leave(translator, stop);
        held.inheriting_guards.update(|guards| guards - 1);
        held.guards.update(|guards| guards - 1);
        if held.guards.get() == 0 {
            translator.membership.release_at_thread_exit();
        }
    }
}

/// Whether this is a thread that outlived the region that started it, and has none of its own.
pub(super) fn is_orphan(translator: &Translator) -> bool {
    let held = &translator.held;
    held.is_inherited.get() && held.guards.get() == 1 && translator.parent.get().is_none()
}
