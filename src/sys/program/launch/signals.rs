//! Noticing requests to stop, passing signals on to a command, and ending as the command ended.

use std::ffi::{c_int, c_void};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::{mem, ptr};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

const FORWARDED: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// The command's process, or 0.
static COMMAND: AtomicI32 = AtomicI32::new(0);
/// A bit for each signal that is still to be sent on.
static PENDING: AtomicU32 = AtomicU32::new(0);
/// The latest signal that asked this process to end, or 0.
static INTERRUPTION: AtomicI32 = AtomicI32::new(0);

/// From now on, SIGHUP, SIGINT and SIGTERM do not end this process, and only set [`interruption`].
pub fn defer_interruptions() {
    catch(&[SIGHUP, SIGINT, SIGTERM]);
}

/// If a signal has asked this process to end, the status of a process that died of it.
pub fn interruption() -> Option<ExitStatus> {
    let signal = INTERRUPTION.load(SeqCst);
    (signal != 0).then(|| ExitStatus::from_raw(signal))
}

/// Catches signals until it is dropped. There must be only one at a time.
pub(crate) struct Forwarding(Vec<(c_int, libc::sigaction)>);

impl Forwarding {
    pub fn start() -> Self {
        PENDING.store(0, SeqCst);
        // Were SIGCHLD ignored, the kernel would throw the command's status away.
        let mut replaced = vec![(libc::SIGCHLD, set_handler(libc::SIGCHLD, libc::SIG_DFL))];
        replaced.extend(catch(&FORWARDED));
        Self(replaced)
    }

    pub fn send_to(&self, process: Option<u32>) {
        COMMAND.store(process.unwrap_or(0) as i32, SeqCst);
        send_pending();
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        for (signal, action) in &self.0 {
            restore_action(*signal, action);
        }
    }
}

/// Returns the actions that it replaces. A signal that is ignored, as under `nohup`, is left alone, so
/// that the command ignores it too.
fn catch(signals: &[c_int]) -> Vec<(c_int, libc::sigaction)> {
    let wanted = signals.iter().filter(|signal| !is_ignored(**signal));
    let install = |&signal| (signal, set_handler(signal, on_signal as *const () as usize));
    wanted.map(install).collect()
}

extern "C" fn on_signal(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    if matches!(signal, SIGHUP | SIGINT | SIGQUIT | SIGTERM) {
        INTERRUPTION.store(signal, SeqCst);
    }
    // SAFETY: the kernel passes a valid `info`, and errno is this thread's own.
    let (code, errno) = unsafe { ((*info).si_code, *libc::__errno_location()) };
    // The terminal sends its keys to the whole process group, so the command has this one already.
    let is_key = code == libc::SI_KERNEL && matches!(signal, SIGINT | SIGQUIT);
    if !is_key || COMMAND.load(SeqCst) == 0 {
        PENDING.fetch_or(1 << signal, SeqCst);
        send_pending();
    }
    // SAFETY: errno is this thread's own.
    unsafe { *libc::__errno_location() = errno };
}

fn send_pending() {
    let command = COMMAND.load(SeqCst);
    if command > 0 {
        let pending = PENDING.swap(0, SeqCst);
        for signal in FORWARDED.into_iter().filter(|it| pending >> it & 1 == 1) {
            // SAFETY: the call takes no pointer.
            unsafe { libc::kill(command, signal) };
        }
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeroes are a valid action, and it is writable.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Returns the action that it replaces.
pub(in crate::sys) fn set_handler(signal: c_int, handler: libc::sighandler_t) -> libc::sigaction {
    // SAFETY: zeroes are a valid action. The handler is SIG_DFL, SIG_IGN or `on_signal`, which is
    // async-signal-safe.
    unsafe {
        let [mut action, mut before]: [libc::sigaction; 2] = mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(signal, &action, &mut before);
        before
    }
}

/// Takes an action that [`set_handler`] has returned.
pub(in crate::sys) fn restore_action(signal: c_int, action: &libc::sigaction) {
    // SAFETY: the action is the one that was installed before.
    unsafe { libc::sigaction(signal, action, ptr::null_mut()) };
}

/// If a signal ended the command, ends this process with the same one. Otherwise, or if that
/// fails, returns the status that a shell would show.
pub fn die_like(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else {
        return status.code().unwrap_or(1) as u8;
    };
    set_handler(signal, libc::SIG_DFL);
    // SAFETY: zeroes are an empty set, and the other calls take no pointer.
    unsafe {
        // A core dump of this process would overwrite the command's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        let mut set: libc::sigset_t = mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        libc::raise(signal);
    }
    128 + signal as u8
}
