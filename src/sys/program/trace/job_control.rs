//! Stopping when the command stops, and no sooner. It cannot take a signal while its tracer is stopped.

use std::ffi::c_int;

use crate::sys::launch::{restore_action, set_handler};

const STOP_SIGNALS: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// While it lives, the terminal's signals do not stop this process. The command must have started
/// before, or it would ignore them too.
pub(crate) struct JobControl([libc::sigaction; STOP_SIGNALS.len()]);

impl JobControl {
    pub fn take_over() -> Self {
        Self(STOP_SIGNALS.map(ignore))
    }

    /// Stops as the command has stopped, so that a shell sees it. Returns once it is continued.
    pub fn stop_like(&self, signal: c_int) {
        if let Some(at) = STOP_SIGNALS.iter().position(|it| *it == signal) {
            restore_action(signal, &self.0[at]);
            // SAFETY: the call takes no pointer.
            unsafe { libc::raise(signal) };
            ignore(signal);
        }
    }
}

impl Drop for JobControl {
    fn drop(&mut self) {
        for (signal, action) in STOP_SIGNALS.into_iter().zip(&self.0) {
            restore_action(signal, action);
        }
    }
}

/// Returns the action that it replaces.
fn ignore(signal: c_int) -> libc::sigaction {
    set_handler(signal, libc::SIG_IGN)
}
