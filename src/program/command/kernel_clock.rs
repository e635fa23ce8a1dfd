//! A clock that counts one of the kernel's events, with no translator.
//!
//! Each thread has a counter, and stops at the start and at the end of every system call. A seccomp
//! filter would spare it most of those stops, but would break any process that outlives this one.

use std::cell::Cell;
use std::io;
use std::process::ExitStatus;

use ahash::{AHashMap, AHashSet};

use super::clock::{Clock, ClockCounts, ClockRequest, Readings, WaitEnding};
use super::tracer::{GONE, Tracer};
use super::types::{ClockOptions, Clocked, GapCause, Gaps};
use super::{auxiliary, process};
use crate::counter::{Counter, Missing, Target};
use crate::event;
use crate::sys::Errno;
use crate::sys::trace::{JobControl, Resume, SyscallStop, TraceEvent, Tracee};

/// Runs `command` to its end. It must be traced, and its exec must not have been waited for.
pub(super) fn run(command: Tracee, options: ClockOptions) -> io::Result<(ExitStatus, Clocked)> {
    let counters = Counters {
        event: options.event,
        threads: AHashMap::new(),
        of_ended: 0,
        of_ended_by_process: AHashMap::new(),
        missing: Cell::new(None),
    };
    let mut keeper = Timekeeper {
        command,
        clock: Clock::new(
            Readings::new(counters, options.is_per_thread),
            Some(options.event),
        ),
        tracer: Tracer::default(),
        job_control: JobControl::take_over(),
        spawning: AHashSet::new(),
        unclaimed: AHashMap::new(),
        status: None,
        gaps: Gaps::default(),
        left_threads_running: false,
    };
    keeper.add(command, command)?;
    keeper.run()
}

struct Counters {
    event: event::Event,
    /// Each with its process.
    threads: AHashMap<Tracee, (Tracee, Counter)>,
    of_ended: u64,
    of_ended_by_process: AHashMap<Tracee, u64>,
    /// Why a counter had no value. The clock is wrong from then on.
    missing: Cell<Option<Missing>>,
}

impl Counters {
    fn value(&self, counter: &Counter) -> u64 {
        let Ok(count) = counter.read() else { return 0 };
        self.missing.set(self.missing.get().or(count.missing()));
        count.value().unwrap_or(0)
    }
}

impl ClockCounts for Counters {
    fn of_command(&self) -> u64 {
        let living = self.threads.values().map(|it| self.value(&it.1));
        self.of_ended + living.sum::<u64>()
    }

    fn of_process(&self, member: Tracee) -> Option<u64> {
        let process = self.threads.get(&member)?.0;
        let living = self.threads.values().filter(|it| it.0 == process);
        let ended = self.of_ended_by_process.get(&process).unwrap_or(&0);
        Some(ended + living.map(|it| self.value(&it.1)).sum::<u64>())
    }

    fn of_thread(&self, thread: Tracee) -> Option<u64> {
        Some(self.value(&self.threads.get(&thread)?.1))
    }

    fn forget(&mut self, id: Tracee) {
        if let Some((process, counter)) = self.threads.remove(&id) {
            let count = self.value(&counter);
            self.of_ended += count;
            *self.of_ended_by_process.entry(process).or_default() += count;
        }
    }
}

struct Timekeeper {
    command: Tracee,
    clock: Clock<Counters>,
    tracer: Tracer,
    job_control: JobControl,
    /// The threads that may be about to tell of a new one.
    spawning: AHashSet<Tracee>,
    /// New threads that have stopped before their creator has told of them.
    unclaimed: AHashMap<Tracee, TraceEvent>,
    status: Option<ExitStatus>,
    gaps: Gaps,
    left_threads_running: bool,
}

impl Timekeeper {
    fn run(mut self) -> io::Result<(ExitStatus, Clocked)> {
        loop {
            if let Some(missing) = self.counters().missing.get() {
                let event = self.counters().event;
                return Err(io::Error::other(format!(
                    "the clock has stopped, because `{event}` has no value: {missing}"
                )));
            } else if self.counters().threads.is_empty()
                && let Some(status) = self.status
            {
                let clocked = Clocked {
                    gaps: self.gaps.0,
                    clock: self.clock.report(),
                    left_threads_running: self.left_threads_running,
                };
                return Ok((status, clocked));
            }
            let (id, event) = self.tracer.next()?;
            match self.handle(id, event) {
                Err(error) if error.raw_os_error() == Some(GONE.0) => {}
                handled => handled?,
            }
            // A parent that is killed during a fork never tells of its child.
            if self.spawning.is_empty() {
                for orphan in Vec::from_iter(self.unclaimed.keys().copied()) {
                    self.add(orphan, orphan)?;
                }
            }
        }
    }

    fn counters(&mut self) -> &mut Counters {
        &mut self.clock.readings.counts
    }

    fn handle(&mut self, id: Tracee, event: TraceEvent) -> io::Result<()> {
        let mut signal = None;
        match event {
            TraceEvent::Ended(status) => {
                self.on_end(id, status);
                return Ok(());
            }
            TraceEvent::Executed => {
                if let Err(obstacle) = self.on_exec(id)? {
                    self.gaps.note(&process::program_name(id), obstacle);
                    return self.let_go(id, None);
                }
            }
            _ if !self.counters().threads.contains_key(&id) => {
                self.unclaimed.insert(id, event);
                return Ok(());
            }
            TraceEvent::Spawned => {
                self.spawning.remove(&id);
                self.add(id.other_in_event()?, id)?;
            }
            TraceEvent::Syscall if self.on_syscall(id)? == WaitEnding::IsHeld => {
                self.tracer.postpone(id, event);
                return Ok(());
            }
            TraceEvent::Signal(number) => {
                self.clock.catch_up();
                signal = Some(number);
            }
            TraceEvent::Suspended(number) if self.status.is_none() => {
                id.resume(Resume::Listen, None)?;
                if id == self.command {
                    self.job_control.stop_like(number);
                }
                return Ok(());
            }
            TraceEvent::Syscall | TraceEvent::Suspended(_) | TraceEvent::Paused => {}
        }
        match self.status {
            None => Ok(id.resume(Resume::ToSyscall, signal)?),
            Some(_) => self.let_go(id, signal),
        }
    }

    /// Gives a new thread its counter, and its creator's time.
    fn add(&mut self, id: Tracee, creator: Tracee) -> io::Result<()> {
        let first_event = self.unclaimed.remove(&id);
        let builder = Counter::builder(self.counters().event).target(Target::Thread(id.0));
        let counter = match builder.open().and_then(|mut it| it.enable().map(|()| it)) {
            Ok(counter) => counter,
            // A thread that was killed at once has nothing to count.
            Err(_) if process::has_ended(id) => return Ok(()),
            Err(error) => return Err(io::Error::other(error)),
        };
        let reading = self.clock.readings.monotonic(creator);
        (self.counters().threads).insert(id, (process::leader(id), counter));
        self.clock.add(id, reading);
        if let Some(event) = first_event {
            self.tracer.put_back(id, event);
        }
        Ok(())
    }

    fn forget(&mut self, id: Tracee) {
        self.clock.forget(id);
        self.spawning.remove(&id);
        self.unclaimed.remove(&id);
    }

    fn let_go(&mut self, id: Tracee, signal: Option<i32>) -> io::Result<()> {
        id.resume(Resume::Detach, signal)?;
        self.left_threads_running |= self.status.is_some();
        self.forget(id);
        Ok(())
    }

    fn on_end(&mut self, id: Tracee, status: ExitStatus) {
        self.forget(id);
        self.counters().of_ended_by_process.remove(&id);
        if id == self.command {
            self.status = Some(status);
            for other in Vec::from_iter(self.counters().threads.keys().copied()) {
                if other.interrupt().is_err() {
                    self.forget(other);
                }
            }
        }
    }

    fn on_exec(&mut self, id: Tracee) -> Result<Result<(), GapCause>, Errno> {
        // The thread that executes a program takes the id of its process's first.
        let former = id.other_in_event()?;
        let reading = self.clock.readings.monotonic(former);
        let counter = self.counters().threads.remove(&former);
        self.forget(former);
        self.forget(id);
        self.counters().threads.extend(counter.map(|it| (id, it)));
        self.clock.add(id, reading);
        Ok(match id.native_stack_pointer()? {
            None => Err(GapCause::Not64Bit),
            _ if process::is_privileged(id, &process::entry(id, "exe")) => {
                Err(GapCause::Privileged)
            }
            Some(stack) => auxiliary::hide_the_vdso(id, stack).map_err(GapCause::Unreadable),
        })
    }

    fn on_syscall(&mut self, id: Tracee) -> Result<WaitEnding, Errno> {
        match id.syscall_stop()? {
            // The thread is about to be let go, and nothing would undo a change to its arguments.
            Some(SyscallStop::Start(_)) if self.status.is_some() => {}
            Some(SyscallStop::Start(call)) => {
                if call.spawns() {
                    self.spawning.insert(id);
                }
                self.clock.begin_call(id, &call)?;
            }
            Some(SyscallStop::End(result)) => {
                self.spawning.remove(&id);
                let request = self.clock.request_of(id);
                let ending = self.clock.end_call(id, result)?;
                if let (Some(ClockRequest::Read { clock, into }), 0) = (request, result) {
                    match self.clock.readings.answer(clock, id, into) {
                        Ok(_) | Err(GONE) => {}
                        Err(errno) => (self.gaps)
                            .note(&process::program_name(id), GapCause::Unreadable(errno)),
                    }
                }
                return Ok(ending);
            }
            None => {}
        }
        Ok(WaitEnding::GoesOn)
    }
}
