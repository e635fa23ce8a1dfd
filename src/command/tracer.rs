//! The events of all traced threads, and short errands that one thread is sent on.

use std::collections::VecDeque;
use std::ffi::c_int;

use crate::sys::Errno;
use crate::sys::trace::{Event, Mask, Resume, Tracee, wait_for_any};

/// The answer for a thread that was killed. Its end is an event like any other.
pub(super) const GONE: Errno = Errno(libc::ESRCH);

#[derive(Default)]
pub(super) struct Tracer {
    /// What happened to other threads during an errand.
    backlog: VecDeque<(Tracee, Event)>,
}

/// While it lasts, a thread takes none of the signals that are meant for the program.
pub(super) struct Errand<'a> {
    tracer: &'a mut Tracer,
    thread: Tracee,
    mask: Mask,
    /// Signals that cannot be blocked are sent again afterwards.
    held: Vec<c_int>,
    was_paused: bool,
}

impl Tracer {
    pub fn next(&mut self) -> Result<(Tracee, Event), Errno> {
        self.backlog.pop_front().map_or_else(wait_for_any, Ok)
    }

    /// Has an event come up again.
    pub fn put_back(&mut self, thread: Tracee, event: Event) {
        self.backlog.push_back((thread, event));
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
            was_paused: false,
        })
    }
}

impl Errand<'_> {
    /// Resumes the thread until it stops at a system call or for a signal that it raised itself.
    pub fn run(&mut self, how: Resume) -> Result<Event, Errno> {
        loop {
            self.thread.resume(how, None)?;
            match self.tracer.next_of(self.thread)? {
                Event::Signal(signal)
                    if signal == libc::SIGSTOP || self.thread.signal_info()?.code() <= 0 =>
                {
                    self.held.push(signal);
                }
                Event::Paused | Event::Suspended => self.was_paused = true,
                event => return Ok(event),
            }
        }
    }

    pub fn end(self) -> Result<(), Errno> {
        self.thread.set_mask(self.mask)?;
        if self.was_paused {
            self.thread.interrupt()?;
        }
        self.held
            .iter()
            .try_for_each(|signal| self.thread.send(*signal))
    }
}
