//! The events of all traced threads, and short errands that one thread is sent on.

use std::collections::VecDeque;
use std::ffi::c_int;

use ahash::AHashSet;

use crate::sys::Errno;
use crate::sys::trace::{Event, Mask, Resume, Tracee, poll_any, wait_for_any};

/// The answer for a thread that was killed. Its end is an event like any other.
pub(super) const GONE: Errno = Errno(libc::ESRCH);

#[derive(Default)]
pub(super) struct Tracer {
    /// What happened to other threads during an errand.
    backlog: VecDeque<(Tracee, Event)>,
    /// Threads that were made to go on when their process may have been stopped.
    owed_pauses: AHashSet<Tracee>,
}

/// While it lasts, a thread takes none of the signals that are meant for the program.
pub(super) struct Errand<'a> {
    tracer: &'a mut Tracer,
    thread: Tracee,
    mask: Mask,
    /// Signals that were sent to it and could not be blocked. They are sent again afterwards.
    held: Vec<c_int>,
}

impl Tracer {
    pub fn next(&mut self) -> Result<(Tracee, Event), Errno> {
        self.backlog.pop_front().map_or_else(wait_for_any, Ok)
    }

    pub fn next_if_ready(&mut self) -> Result<Option<(Tracee, Event)>, Errno> {
        self.backlog
            .pop_front()
            .map_or_else(poll_any, |it| Ok(Some(it)))
    }

    /// Has an event come up again.
    pub fn put_back(&mut self, thread: Tracee, event: Event) {
        self.backlog.push_back((thread, event));
    }

    pub fn owe_pause(&mut self, thread: Tracee) {
        self.owed_pauses.insert(thread);
    }

    /// Has a stopped thread pause again, if it owes that. Any other stop in between would cancel it.
    pub fn repay_pause(&mut self, thread: Tracee) -> Result<(), Errno> {
        match self.owed_pauses.remove(&thread) {
            true => thread.interrupt(),
            false => Ok(()),
        }
    }

    /// Waits for all threads, since a process's first thread cannot end before the others have.
    pub fn next_of(&mut self, thread: Tracee) -> Result<Event, Errno> {
        loop {
            let (stopped, event) = wait_for_any()?;
            // After an exec, the id belongs to the thread that made it.
            let is_gone = matches!(event, Event::Ended(_) | Event::Executed);
            if stopped == thread && !is_gone {
                return Ok(event);
            }
            self.backlog.push_back((stopped, event));
            if stopped == thread {
                return Err(GONE);
            }
        }
    }

    /// The thread must be stopped, and not in a call such as `sigsuspend` that has replaced its mask.
    pub fn errand(&mut self, thread: Tracee, blocked: Mask) -> Result<Errand<'_>, Errno> {
        let mask = thread.mask()?;
        thread.set_mask(blocked)?;
        Ok(Errand {
            tracer: self,
            thread,
            mask,
            held: Vec::new(),
        })
    }
}

impl Errand<'_> {
    /// Resumes the thread until it stops at a system call or for a signal that it raised itself.
    pub fn run(&mut self, how: Resume) -> Result<Event, Errno> {
        let mut passed_on = None;
        loop {
            self.thread.resume(how, passed_on.take())?;
            match self.tracer.next_of(self.thread)? {
                // Sent again later, it could overtake its SIGCONT.
                Event::Signal(libc::SIGSTOP) => passed_on = Some(libc::SIGSTOP),
                Event::Signal(signal) if self.thread.signal_info()?.code() <= 0 => {
                    self.held.push(signal)
                }
                Event::Paused | Event::Suspended(_) => self.tracer.owe_pause(self.thread),
                event => return Ok(event),
            }
        }
    }

    pub fn end(self) -> Result<(), Errno> {
        self.thread.set_mask(self.mask)?;
        self.held
            .iter()
            .try_for_each(|signal| self.thread.send(*signal))
    }
}
