//! Running code as the process exits, and failing a process whose `main` belongs to somebody else.

use std::io::{self, Write};
use std::sync::OnceLock;
use std::{process, ptr};

/// Has `hook` called when `main` returns, `exit` is called or this library is unloaded. This fails only
/// if memory has run out.
pub(crate) fn at_process_exit(hook: extern "C" fn()) {
    // SAFETY: `hook` takes nothing, and runs before its code is unloaded.
    unsafe { libc::atexit(hook) };
}

/// Like [`at_process_exit`], and tells `hook` whether the exit status is 0.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn at_exit_with_success(hook: fn(bool)) {
    use std::ffi::{c_int, c_void};

    type Call = unsafe extern "C" fn(*mut c_void, c_int);
    unsafe extern "C" {
        static __dso_handle: u8;
        fn __cxa_atexit(call: Call, hook: *mut c_void, object: *const u8) -> c_int;
    }

    unsafe extern "C" fn call(hook: *mut c_void, status: c_int) {
        // SAFETY: the pointer is the function that is registered below.
        let hook = unsafe { std::mem::transmute::<*mut c_void, fn(bool)>(hook) };
        hook(status == 0);
    }

    // SAFETY: glibc passes the pointer and the status. Unlike with `on_exit`, a library's hook runs
    // when the library is unloaded, so it never outlives its code.
    unsafe { __cxa_atexit(call, hook as *mut c_void, &raw const __dso_handle) };
}

/// Only glibc tells a hook the exit status, so elsewhere every exit counts as a success.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn at_exit_with_success(hook: fn(bool)) {
    static HOOKS: std::sync::Mutex<Vec<fn(bool)>> = std::sync::Mutex::new(Vec::new());

    extern "C" fn call_last() {
        if let Some(hook) = HOOKS.lock().ok().and_then(|mut hooks| hooks.pop()) {
            hook(true);
        }
    }

    if let Ok(mut hooks) = HOOKS.lock() {
        hooks.push(hook);
        at_process_exit(call_last);
    }
}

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
