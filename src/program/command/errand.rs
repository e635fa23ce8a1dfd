//! Short errands that one stopped thread is sent on.

use std::ffi::c_int;

use super::tracer::Tracer;
use crate::sys::Errno;
use crate::sys::trace::{Event, Mask, Resume, Tracee};

/// While it lasts, a thread takes none of the signals that are meant for the program.
pub(super) struct Errand<'a> {
    tracer: &'a mut Tracer,
    thread: Tracee,
    mask: Mask,
    /// Signals that were sent to it and could not be blocked. They are sent again afterwards.
    held: Vec<c_int>,
}

impl Tracer {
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
