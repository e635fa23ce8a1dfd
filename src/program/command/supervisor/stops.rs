//! The supervisor's loop, and the events that begin and end a thread's translation.

use std::io;
use std::process::ExitStatus;
use std::rc::Rc;

use super::resuming::{Fate, is_64_bit, restart_if_interrupted};
use super::spaces::{SharedSpace, Space};
use super::state::{Halt, Outcome, Phase, Supervisor, Thread};
use super::syscalls::WATCHED;
use super::timekeeping::ClockWatcher;
use crate::program::command::cache::ThreadCache;
use crate::program::command::clock::{self, Clock};
use crate::program::command::tracer::GONE;
use crate::program::command::types::{CommandRefusal, Obstacle};
use crate::program::command::{auxiliary, loader, process};
use crate::sys::Errno;
use crate::sys::trace::{Event, Resume, Tracee};

impl Supervisor {
    /// Runs until the command has ended, and all that it left running has been let go.
    pub fn run(
        mut self,
        mut watcher: Option<&mut dyn ClockWatcher>,
    ) -> io::Result<(ExitStatus, Outcome)> {
        loop {
            let is_tracing = !(self.threads.is_empty() && self.expected.is_empty());
            if let Some(status) = self.status.filter(|_| !is_tracing) {
                self.outcome.clock = self.clock.map(Clock::report).unwrap_or_default();
                return Ok((status, self.outcome));
            }
            let (id, event) = self.next_event()?;
            let handled = match self.handle(id, event) {
                Ok(Fate::Reads(read)) => self.on_read(id, &read, watcher.as_deref_mut()),
                handled => handled,
            };
            self.settle(id, handled)?;
            self.adopt_orphans();
        }
    }

    /// A parent that is killed during a fork never tells of its child.
    fn adopt_orphans(&mut self) {
        let is_spawning = |thread: &Thread| match &thread.phase {
            Phase::Syscall(call) => call.spawn_shares_memory.is_some(),
            _ => false,
        };
        if !self.unclaimed.is_empty() && !self.threads.values().any(is_spawning) {
            for (child, event) in self.unclaimed.drain() {
                self.expected.insert(child, None);
                self.tracer.put_back(child, event);
            }
        }
    }

    /// Lets a thread go that is not to go on in translation.
    fn settle(&mut self, id: Tracee, handled: Result<Fate, Halt>) -> io::Result<()> {
        match handled {
            Ok(Fate::Stays | Fate::Reads(_)) | Err(Halt::Failed(GONE)) => return Ok(()),
            Err(Halt::Failed(errno)) => return Err(errno.into()),
            Err(Halt::Obstacle(obstacle)) if !self.has_started => {
                // It has not run an instruction yet.
                let _ = id.send(libc::SIGKILL);
                let _ = self.tracer.next_of(id);
                return Err(CommandRefusal::Obstacle(obstacle).into());
            }
            Err(Halt::Obstacle(obstacle)) => {
                // Anything can fail for a thread that is being killed.
                if id.registers().is_ok() {
                    self.note_gap_in(id, obstacle);
                    if let Some(space) = self.threads.get(&id).map(|it| Rc::clone(&it.space)) {
                        self.ask_others_to_leave(id, space);
                    }
                }
            }
            Ok(Fate::Leaves) => {}
        }
        self.outcome.left_threads_running |=
            id.resume(Resume::Detach, None).is_ok() && self.status.is_some();
        self.forget(id);
        Ok(())
    }

    /// A thread that runs natively changes mappings unseen, so the others' copies could go stale.
    fn ask_others_to_leave(&mut self, id: Tracee, space: SharedSpace) {
        self.forget(id);
        self.ask_all_to_leave(&space);
        self.let_go_of(space);
    }

    fn handle(&mut self, id: Tracee, event: Event) -> Result<Fate, Halt> {
        match event {
            Event::Ended(status) => return Ok(self.on_end(id, status)),
            Event::Executed => return self.on_exec(id),
            _ => {}
        }
        let Some(mut thread) = self.threads.remove(&id) else {
            return match self.expected.remove(&id) {
                Some(space) => self.on_birth(id, space, event),
                None => {
                    self.unclaimed.insert(id, event);
                    Ok(Fate::Stays)
                }
            };
        };
        let fate = match event {
            Event::Signal(signal) => self.on_signal(id, &mut thread, signal),
            Event::Syscall => self.on_syscall(id, &mut thread),
            Event::Spawned => self.on_spawn(id, &mut thread),
            _ => self.on_pause(id, &mut thread, event),
        };
        self.threads.insert(id, thread);
        fate
    }

    fn on_end(&mut self, id: Tracee, status: ExitStatus) -> Fate {
        self.forget(id);
        if id == self.command {
            self.status = Some(status);
            for other in Vec::from_iter(self.threads.keys().copied()) {
                self.ask_to_leave(other);
            }
        }
        Fate::Stays
    }

    /// The thread was interrupted, or its process was stopped or continued.
    fn on_pause(&mut self, id: Tracee, thread: &mut Thread, event: Event) -> Result<Fate, Halt> {
        if let (Event::Suspended(signal), false) = (event, thread.is_leaving) {
            id.resume(Resume::Listen, None)?;
            if id == self.command {
                self.job_control.stop_like(signal);
            }
            return Ok(Fate::Stays);
        }
        let is_stale = thread.cache().copies.is_stale();
        match thread.phase {
            Phase::InCache if is_stale || thread.is_leaving => {
                let mut registers = self.leave_cache(id, thread)?.registers;
                restart_if_interrupted(&mut registers);
                return self.go_on(id, thread, registers, None);
            }
            Phase::Syscall(_) if thread.is_leaving => return Ok(Fate::Leaves),
            _ => id.resume(thread.phase.resumption(), None)?,
        }
        Ok(Fate::Stays)
    }

    fn on_spawn(&mut self, id: Tracee, thread: &mut Thread) -> Result<Fate, Halt> {
        let child = id.other_in_event()?;
        let shares_memory = match &mut thread.phase {
            Phase::Syscall(call) => call.spawn_shares_memory.take() == Some(true),
            _ => false,
        };
        let first_event = self.unclaimed.remove(&child);
        // A child that was killed at once may have had its last event already.
        if first_event.is_some() || (!self.is_tracing(child) && process::is_traced(child)) {
            self.expected
                .insert(child, shares_memory.then(|| Rc::clone(&thread.space)));
            if let Some(clock) = &mut self.clock {
                clock.add(child, clock.readings.monotonic(id));
            }
        }
        if let Some(event) = first_event {
            self.tracer.put_back(child, event);
        }
        id.resume(thread.phase.resumption(), None)?;
        Ok(Fate::Stays)
    }

    fn on_birth(
        &mut self,
        id: Tracee,
        space: Option<SharedSpace>,
        event: Event,
    ) -> Result<Fate, Halt> {
        if let Event::Suspended(_) = event {
            self.tracer.owe_pause(id);
        }
        self.begin(id, space)
    }

    fn on_exec(&mut self, id: Tracee) -> Result<Fate, Halt> {
        let former = id.other_in_event()?;
        let reading = self.clock.as_ref().map(|it| it.readings.monotonic(former));
        self.forget(id);
        self.forget(former);
        if let Some((clock, reading)) = self.clock.as_mut().zip(reading) {
            clock.add(id, reading);
        }
        id.resume(Resume::ToSyscall, None)?;
        self.tracer.next_of(id)?;
        let registers = id.registers()?;
        if !self.has_started && process::is_privileged(id, &process::entry(id, "exe")) {
            return Err(Obstacle::Privileged.into());
        } else if !is_64_bit(&registers) {
            return Err(Obstacle::Not64Bit.into());
        } else if self.is_posing {
            auxiliary::hide_the_machine(id, registers.rsp).map_err(Obstacle::Unreadable)?;
        } else if self.clock.is_some() {
            auxiliary::hide_the_vdso(id, registers.rsp).map_err(Obstacle::Unreadable)?;
        }
        let fate = self.begin(id, None)?;
        self.has_started = true;
        Ok(fate)
    }

    /// Gives a new thread or program a cache, and starts it there.
    fn begin(&mut self, id: Tracee, space: Option<SharedSpace>) -> Result<Fate, Halt> {
        let space = space.map_or_else(|| Space::open(id), Ok);
        let space = space.map_err(|error| Obstacle::Unreadable(error.into()))?;
        let taken = self.take_cache(id, &mut space.borrow_mut());
        let cache_position = match taken {
            Ok(position) => position,
            Err(errno) => {
                self.ask_others_to_leave(id, space);
                return Err(Obstacle::NoCache(errno).into());
            }
        };
        let mut thread = Thread {
            space,
            cache_position,
            phase: Phase::InCache,
            is_leaving: self.status.is_some(),
        };
        self.start_clock(id, &thread);
        let registers = id.registers().map_err(Halt::from);
        let fate = registers.and_then(|it| self.go_on(id, &mut thread, it, None));
        self.threads.insert(id, thread);
        fate
    }

    fn take_cache(&mut self, id: Tracee, space: &mut Space) -> Result<usize, Errno> {
        if let Some(free) = space.caches.iter().position(|it| it.user.is_none()) {
            space.caches[free].user = Some(id);
            return Ok(free);
        }
        let has_clock = self.clock.is_some();
        let board = (self.clock.as_ref()).and_then(|it| it.readings.counts.board());
        let sibling = space.caches.first().and_then(|it| it.line.as_ref());
        let line = board.map(|it| it.take_line(sibling)).transpose()?;
        let shared = board.map(|it| &it.memory);
        let segment = loader::attach_segment(&mut self.tracer, id, &mut space.places, shared)?;
        let watched = WATCHED
            .into_iter()
            .chain(has_clock.then_some(clock::SYSCALLS));
        segment.data().watch(watched.flatten().copied());
        let cache = ThreadCache::new(segment, id, self.counting, has_clock, line);
        space.caches.push(cache.map_err(|_| Errno(libc::ENOSPC))?);
        Ok(space.caches.len() - 1)
    }
}
