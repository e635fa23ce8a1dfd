//! Having libc install its handler for `pthread_cancel` before a region needs it wrapped.

use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{mem, process, ptr, thread};

use crate::sys::os::thread_id;

/// glibc installs that handler only when a thread is first cancelled, and by then the target may be
/// waiting in a region. So this cancels a thread of its own, once.
///
/// A process with one thread is left so, because libc runs more instructions in one with several.
pub(crate) fn expect_cancellation() {
    const STACK_BYTES: usize = 256 << 10;
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    static IS_CANCELLED: AtomicBool = AtomicBool::new(false);

    // It passes no cancellation point, so it ends by returning.
    extern "C" fn wait(_: *mut c_void) -> *mut c_void {
        while !IS_CANCELLED.load(Acquire) {
            thread::yield_now();
        }
        ptr::null_mut()
    }

    if thread_id() == process::id() || HAS_BEGUN.swap(true, Relaxed) {
        return;
    }
    // SAFETY: the sets and the attributes are initialized before they are used, and the thread is
    // joined only if it has started.
    unsafe {
        let (mut thread, mut attributes, mut all, mut mask) = mem::zeroed();
        // The new thread inherits the mask, and so takes none of the program's signals. libc's own
        // stay open, since `setuid` on another thread waits for them.
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut mask);
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK_BYTES);
        let has_started =
            libc::pthread_create(&mut thread, &attributes, wait, ptr::null_mut()) == 0;
        libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
        if has_started {
            libc::pthread_cancel(thread);
            IS_CANCELLED.store(true, Release);
            libc::pthread_join(thread, ptr::null_mut());
        }
        libc::pthread_attr_destroy(&mut attributes);
    }
}
