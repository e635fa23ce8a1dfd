//! Signal handlers and timers for tests to install.

use std::ffi::c_int;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub static HANDLED: AtomicU64 = AtomicU64::new(0);

extern "C" fn note(_: c_int) {
    HANDLED.fetch_add(1, SeqCst);
}

pub fn noting() -> usize {
    note as *const () as usize
}

/// Returns the handler as it was. Calls that it interrupts are not restarted.
pub fn swap_handler(signal: c_int, handler: Option<usize>) -> usize {
    // SAFETY: zeros are a valid `sigaction`, and the tests' handlers may run at any time.
    unsafe {
        let (mut new, mut old): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        new.sa_sigaction = handler.unwrap_or(0);
        assert_eq!(
            libc::sigaction(
                signal,
                handler.map_or(ptr::null(), |_| &raw const new),
                &mut old
            ),
            0
        );
        old.sa_sigaction
    }
}

pub fn start_timer(microseconds: i64) {
    let period = libc::timeval {
        tv_sec: 0,
        tv_usec: microseconds,
    };
    let timer = libc::itimerval {
        it_interval: period,
        it_value: period,
    };
    // SAFETY: `timer` is live, and the old value is not asked for.
    let status = unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0) };
    assert_eq!(status, 0);
}

pub type ContextHandler = extern "C" fn(c_int, &libc::siginfo_t, &mut libc::ucontext_t);

/// Installs a handler that sees the interrupted context. Calls that it interrupts are restarted.
pub fn handle(signal: c_int, handler: ContextHandler) {
    // SAFETY: zeros are a valid `sigaction`, and the tests' handlers may run at any time.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
    }
}

pub fn register(context: &mut libc::ucontext_t, name: c_int) -> &mut i64 {
    &mut context.uc_mcontext.gregs[name as usize]
}

/// Makes the interrupted routine, which has pushed nothing, return the signal's number.
pub extern "C" fn return_the_signal(
    signal: c_int,
    _: &libc::siginfo_t,
    context: &mut libc::ucontext_t,
) {
    *register(context, libc::REG_RAX) = signal.into();
    *register(context, libc::REG_RIP) = crate::code::routine!("ret").as_ptr() as i64;
}
