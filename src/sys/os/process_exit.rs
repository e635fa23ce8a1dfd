//! Running code as the process exits.

/// Has `hook` called when `main` returns or `exit` is called. This fails only if memory has run out.
pub(crate) fn at_process_exit(hook: extern "C" fn()) {
    // SAFETY: `hook` takes nothing and lives as long as the program.
    unsafe { libc::atexit(hook) };
}
