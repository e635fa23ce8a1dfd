//! Running code as the process exits.

/// Has `hook` called when `main` returns or `exit` is called. This fails only if memory has run out.
pub(crate) fn at_process_exit(hook: extern "C" fn()) {
    // SAFETY: `hook` takes nothing and lives as long as the program.
    unsafe { libc::atexit(hook) };
}

/// Like [`at_process_exit`], and tells `hook` whether the exit status is 0.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn at_exit_with_success(hook: fn(bool)) {
    use std::ffi::{c_int, c_void};

    unsafe extern "C" {
        fn on_exit(call: unsafe extern "C" fn(c_int, *mut c_void), hook: *mut c_void) -> c_int;
    }

    unsafe extern "C" fn call(status: c_int, hook: *mut c_void) {
        // SAFETY: the pointer is the function that is registered below.
        let hook = unsafe { std::mem::transmute::<*mut c_void, fn(bool)>(hook) };
        hook(status == 0);
    }

    // SAFETY: `call` gets the pointer that it expects, and both functions live as long as the program.
    unsafe { on_exit(call, hook as *mut c_void) };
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
