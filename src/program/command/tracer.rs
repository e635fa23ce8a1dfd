//! Starting a traced command, and the events of all its threads.

use std::collections::VecDeque;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, panic, thread};

use ahash::AHashSet;

use super::crowd::{Crowd, event_of};
use super::types::CommandRefusal;
use crate::sys::Errno;
use crate::sys::trace::{self, StartGate, TraceEvent, Tracee};

/// The answer for a thread that was killed. Its end is an event like any other.
pub(super) const GONE: Errno = Errno(libc::ESRCH);

const POSTPONEMENT: Duration = Duration::from_micros(500);
/// `waitpid` has no timeout, so while an event is postponed, others are looked for this often.
const POLLING: Duration = Duration::from_micros(20);

#[derive(Default)]
pub(super) struct Tracer {
    pub crowd: Crowd,
    /// What happened to other threads while one was waited for.
    backlog: VecDeque<(Tracee, TraceEvent)>,
    /// Events that come up again at these times, the earliest first.
    postponed: VecDeque<(Instant, Tracee, TraceEvent)>,
    /// Threads that were made to go on when their process may have been stopped.
    owed_pauses: AHashSet<Tracee>,
}

impl Tracer {
    pub fn next(&mut self) -> Result<(Tracee, TraceEvent), Errno> {
        while !self.postponed.is_empty() {
            match self.next_if_ready()? {
                Some(event) => return Ok(event),
                None => thread::sleep(POLLING),
            }
        }
        self.backlog
            .pop_front()
            .map_or_else(|| self.crowd.wait(), Ok)
    }

    pub fn next_if_ready(&mut self) -> Result<Option<(Tracee, TraceEvent)>, Errno> {
        if (self.postponed.front()).is_some_and(|it| it.0 <= Instant::now()) {
            return Ok(self.postponed.pop_front().map(|it| (it.1, it.2)));
        }
        let next =
            (self.backlog.pop_front()).map_or_else(|| self.crowd.poll(), |it| Ok(Some(it)))?;
        // A thread that is left stopped has another event only if it was killed.
        if let Some((thread, _)) = next {
            self.postponed.retain(|it| it.1 != thread);
        }
        Ok(next)
    }

    /// Leaves a thread stopped, and has its event come up again in a moment.
    pub fn postpone(&mut self, thread: Tracee, event: TraceEvent) {
        (self.postponed).push_back((Instant::now() + POSTPONEMENT, thread, event));
    }

    /// Has an event come up again.
    pub fn put_back(&mut self, thread: Tracee, event: TraceEvent) {
        self.backlog.push_back((thread, event));
    }

    /// Leaves a thread stopped, and has it come up again just after the events of some others. If those have
    /// none, it gives them a moment. To look `everywhere` takes longer with every event that is waiting.
    pub fn put_behind(&mut self, thread: Tracee, others: &[Tracee], everywhere: bool) {
        let mut first = Vec::new();
        for waiting in [&mut self.backlog, &mut self.crowd.found]
            .into_iter()
            .filter(|_| everywhere)
        {
            first.extend(waiting.iter().filter(|it| others.contains(&it.0)));
            waiting.retain(|it| !others.contains(&it.0));
        }
        if first.is_empty() {
            first.extend(others.iter().filter_map(event_of));
        }
        if first.is_empty() {
            thread::yield_now();
        }
        first.push((thread, TraceEvent::Paused));
        (first.into_iter().rev()).for_each(|it| self.backlog.push_front(it));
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
    pub fn next_of(&mut self, thread: Tracee) -> Result<TraceEvent, Errno> {
        loop {
            self.crowd.expect(thread);
            let (stopped, event) = self.crowd.wait()?;
            // After an exec, the id belongs to the thread that made it.
            let is_gone = matches!(event, TraceEvent::Ended(_) | TraceEvent::Executed);
            if stopped == thread && !is_gone {
                return Ok(event);
            }
            self.backlog.push_back((stopped, event));
            if stopped == thread {
                return Err(GONE);
            }
        }
    }
}

/// Starts a command, traced, and leaves its exec to be waited for.
///
/// `spawn` returns only after the exec, and tracing must begin before. So it has a thread.
pub(super) fn start(gate: &StartGate, command: &mut Command) -> io::Result<Tracee> {
    thread::scope(|scope| {
        let spawn = || {
            command
                .spawn()
                .or_else(|error| gate.cancel().and(Err(error)))
        };
        let spawner = thread::Builder::new().spawn_scoped(scope, spawn)?;
        let mut seized = Ok(());
        if let Some(child) = gate.arrival()? {
            seized = child.seize();
            match seized {
                Ok(()) => gate.open()?,
                Err(_) => drop(child.send(libc::SIGKILL)),
            }
            trace::wait_for_exec(child);
        }
        let child = (spawner.join()).unwrap_or_else(|payload| panic::resume_unwind(payload));
        seized.map_err(CommandRefusal::NoTracing)?;
        Ok(Tracee(child?.id()))
    })
}
