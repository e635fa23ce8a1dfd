//! Letting a thread run between the signals of a timer that is faster than the supervisor.
//!
//! If a timer's signal is there before its thread has moved, the signal is *deferred*: it is blocked for
//! a moment, or until a system call through which the program could tell.

use std::ffi::{c_int, c_long};
use std::time::{Duration, Instant};

use ahash::AHashMap;

use crate::sys::Errno;
use crate::sys::trace::{Mask, Tracee, UserRegs, mask_of};
use crate::translate::arch::ThreadState;

/// Several times as long as a signal takes.
const DELAY: Duration = Duration::from_micros(500);

/// libc does not have this number for every target.
const SYS_IO_PGETEVENTS: c_long = 333;
/// These see or replace the mask, or would leave a signal behind that the program no longer expects.
const TELLING_CALLS: [c_long; 18] = [
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigpending,
    libc::SYS_rt_sigsuspend,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_rt_sigreturn,
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    SYS_IO_PGETEVENTS,
    libc::SYS_io_uring_enter,
    libc::SYS_alarm,
    libc::SYS_setitimer,
    libc::SYS_timer_settime,
    libc::SYS_timer_delete,
    libc::SYS_execve,
    libc::SYS_execveat,
];

#[derive(Default)]
pub(super) struct Pacing(AHashMap<Tracee, Deferral>);

struct Deferral {
    signals: Mask,
    /// `None` once the thread has been asked to pause.
    end: Option<Instant>,
}

pub(super) fn is_from_timer(signal: c_int, code: c_int) -> bool {
    let is_interval_timers = [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF].contains(&signal);
    code == libc::SI_TIMER || (code == libc::SI_KERNEL && is_interval_timers)
}

impl Pacing {
    /// Blocks the signal that the thread has stopped for. The kernel queues it again when it is passed on.
    pub fn defer(&mut self, id: Tracee, signal: c_int) -> Result<(), Errno> {
        id.set_mask(id.mask()? | mask_of(&[signal]))?;
        let end = Some(Instant::now() + DELAY);
        let deferral = self.0.entry(id).or_insert(Deferral { signals: 0, end });
        deferral.signals |= mask_of(&[signal]);
        Ok(())
    }

    /// Unblocks what was deferred. The thread must not be in its trap, which has a mask of its own.
    pub fn release(&mut self, id: Tracee) -> Result<(), Errno> {
        (self.0.remove(&id)).map_or(Ok(()), |it| id.set_mask(id.mask()? & !it.signals))
    }

    /// Call it when the thread has stopped at one of the program's system calls.
    pub fn release_at_call(&mut self, id: Tracee, registers: &UserRegs) -> Result<(), Errno> {
        let is_telling =
            (registers.current_call()).is_some_and(|it| TELLING_CALLS.contains(&it.0.number));
        let is_overdue = (self.0.get(&id)).is_some_and(|it| it.end <= Some(Instant::now()));
        match is_telling || is_overdue {
            true => self.release(id),
            false => Ok(()),
        }
    }

    pub fn is_deferring(&self, id: Tracee) -> bool {
        self.0.contains_key(&id)
    }

    /// A child starts with its parent's mask.
    pub fn pass_on(&mut self, parent: Tracee, child: Tracee) {
        if let Some(&Deferral { signals, .. }) = self.0.get(&parent) {
            self.0.insert(child, Deferral { signals, end: None });
        }
    }

    /// Call it at each stop of a thread, since any stop cancels a pause that was asked for.
    pub fn ask_again(&mut self, id: Tracee) {
        if let Some(deferral) = self.0.get_mut(&id) {
            deferral.end.get_or_insert_with(Instant::now);
        }
    }

    /// Pauses the threads whose time is up. Returns whether there are others.
    pub fn pause_overdue(&mut self) -> bool {
        for (id, deferral) in &mut self.0 {
            if deferral.end.take_if(|end| *end <= Instant::now()).is_some() {
                // One that has been killed needs no telling.
                let _ = id.interrupt();
            }
        }
        self.0.values().any(|it| it.end.is_some())
    }

    pub fn forget(&mut self, id: Tracee) {
        self.0.remove(&id);
    }
}
