//! Failing a process whose `main` belongs to somebody else.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::{process, ptr};

/// The process that asked, and its report.
static FAILURE: OnceLock<(u32, fn())> = OnceLock::new();

/// As this process exits, calls `report` and makes the status 1. Only the first call has an effect.
/// Returns whether that could be arranged.
pub(crate) fn fail_at_exit(report: fn()) -> bool {
    extern "C" fn fail() {
        // A forked child inherits the hook, but not the failure.
        let Some((_, report)) = FAILURE.get().filter(|(owner, _)| *owner == process::id()) else {
            return;
        };
        report();
        let _ = io::stdout().flush();
        // SAFETY: a null stream flushes all of C's, which `_exit` would not. A hook may not call `exit`.
        unsafe {
            libc::fflush(ptr::null_mut());
            libc::_exit(1)
        }
    }

    // SAFETY: `fail` takes nothing and lives as long as the program.
    FAILURE.set((process::id(), report)).is_err() || unsafe { libc::atexit(fail) } == 0
}
