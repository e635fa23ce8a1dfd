//! Running code as a thread ends, after its thread-locals have been destroyed.

use std::ffi::c_void;
use std::sync::OnceLock;

/// Has `hook` called as this thread ends, in place of any earlier one. Returns whether it will be.
/// The main thread's is not called if the process exits first.
pub(crate) fn at_thread_exit(hook: fn()) -> bool {
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

    unsafe extern "C" fn call(hook: *mut c_void) {
        // SAFETY: the key's only values are the function pointers stored below.
        let hook = unsafe { std::mem::transmute::<*mut c_void, fn()>(hook) };
        hook();
    }

    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is writable.
        (unsafe { libc::pthread_key_create(&mut key, Some(call)) } == 0).then_some(key)
    });
    // SAFETY: the key is never deleted, and its value is only passed to `call`.
    key.is_some_and(|key| unsafe { libc::pthread_setspecific(key, hook as *const c_void) } == 0)
}
