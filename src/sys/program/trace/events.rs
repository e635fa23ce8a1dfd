//! Waiting for traced threads to stop or to end.

use std::ffi::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;
use std::{mem, ptr};

use super::tracee::{Resume, Tracee};
use crate::sys::os::Errno;

/// Why a thread has stopped, or that it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TraceEvent {
    Ended(ExitStatus),
    /// It is about to take this signal.
    Signal(c_int),
    /// It is at the start or at the end of a system call.
    Syscall,
    /// It has started a thread or a process.
    Spawned,
    Executed,
    /// It is new, was interrupted, or its process was continued.
    Paused,
    /// Its process has been stopped by this signal.
    Suspended(c_int),
}

impl TraceEvent {
    fn of(status: c_int) -> Self {
        const SYSCALL_TRAP: c_int = libc::SIGTRAP | 0x80;
        if !libc::WIFSTOPPED(status) {
            return Self::Ended(ExitStatus::from_raw(status));
        }
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, SYSCALL_TRAP) => Self::Syscall,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_EXEC, _) => Self::Executed,
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Paused,
            (libc::PTRACE_EVENT_STOP, signal) => Self::Suspended(signal),
            _ => Self::Spawned,
        }
    }
}

/// The next event of any child or tracee.
pub(crate) fn wait_for_any() -> Result<(Tracee, TraceEvent), Errno> {
    wait(-1, 0)
}

/// The event of that thread or of any, if there is one already.
pub(crate) fn poll(thread: Option<Tracee>) -> Result<Option<(Tracee, TraceEvent)>, Errno> {
    let event = wait(thread.map_or(-1, |it| it.0.cast_signed()), libc::WNOHANG)?;
    Ok(Some(event).filter(|(id, _)| id.0 != 0))
}

/// While it lives, this thread keeps SIGCHLD blocked, so that it can wait for one.
pub(crate) struct ChildSignals {
    set: libc::sigset_t,
    mask_before: libc::sigset_t,
}

impl ChildSignals {
    pub fn hold() -> Self {
        // SAFETY: zeros are an empty set, and both sets are writable.
        unsafe {
            let mut this: Self = mem::zeroed();
            libc::sigaddset(&mut this.set, libc::SIGCHLD);
            libc::pthread_sigmask(libc::SIG_BLOCK, &this.set, &mut this.mask_before);
            this
        }
    }

    /// The thread that the next signal tells of.
    pub fn wait(&self, timeout: Duration) -> Option<Tracee> {
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs().cast_signed(),
            tv_nsec: timeout.subsec_nanos().into(),
        };
        // SAFETY: zeros are a valid `siginfo_t`, it is writable, and that of SIGCHLD has an id.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            Errno::check(libc::sigtimedwait(&self.set, &mut info, &timeout)).ok()?;
            Some(Tracee(info.si_pid().cast_unsigned())).filter(|it| it.0 != 0)
        }
    }
}

impl Drop for ChildSignals {
    fn drop(&mut self) {
        // SAFETY: the call only reads the set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask_before, ptr::null_mut()) };
    }
}

fn wait(id: libc::pid_t, flags: c_int) -> Result<(Tracee, TraceEvent), Errno> {
    let mut status = 0;
    loop {
        // SAFETY: `status` is writable.
        match Errno::check(unsafe { libc::waitpid(id, &mut status, libc::__WALL | flags) }) {
            Err(Errno(libc::EINTR)) => {}
            id => return Ok((Tracee(id? as u32), TraceEvent::of(status))),
        }
    }
}

/// Lets a new child run until it has executed its program or has ended. That event is left to be
/// waited for, since the standard library collects a child whose exec has failed.
pub(crate) fn wait_for_exec(child: Tracee) {
    let wait = |flags| {
        // SAFETY: zeros are a valid `siginfo_t`, it is writable, and `waitid` sets its status.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            Errno::check(libc::waitid(libc::P_PID, child.0, &mut info, flags))?;
            let is_stopped = info.si_code == libc::CLD_TRAPPED;
            Ok(is_stopped.then(|| TraceEvent::of(info.si_status() << 8 | 0x7f)))
        }
    };
    loop {
        let (how, signal) = match wait(libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT) {
            Err(Errno(libc::EINTR)) => continue,
            Err(_) | Ok(None | Some(TraceEvent::Executed)) => return,
            Ok(Some(TraceEvent::Signal(signal))) => (Resume::Continue, Some(signal)),
            Ok(Some(TraceEvent::Suspended(_))) => (Resume::Listen, None),
            Ok(Some(_)) => (Resume::Continue, None),
        };
        // If it was killed meanwhile, the next round sees that.
        let _ = child.resume(how, signal);
    }
}
