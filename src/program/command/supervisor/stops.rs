//! The supervisor's loop, and the events that begin and end a thread's translation.

use std::io;
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::head_start::HeadStart;
use super::resuming::Fate;
use super::spaces::{SharedSpace, Space};
use super::state::{CallPurpose, Halt, Phase, SupervisedRun, Supervisor, Thread};
use super::tenure::Tenure;
use super::timekeeping::ClockWatcher;
use super::waits;
use crate::program::command::cache::{ProcessKind, SharedCache, ThreadCache};
use crate::program::command::clock::Clock;
use crate::program::command::injection::Injection;
use crate::program::command::memory::Memory;
use crate::program::command::tracer::GONE;
use crate::program::command::types::{CommandRefusal, GapCause};
use crate::program::command::{auxiliary, loader, process};
use crate::sys::Errno;
use crate::sys::trace::{Resume, TraceEvent, Tracee};
use crate::translate::arch::ThreadState;
use crate::translate::layout::TableSize;

impl Supervisor {
    /// Runs until the command has ended, and all that it left running has been let go.
    pub fn run(
        mut self,
        mut watcher: Option<&mut dyn ClockWatcher>,
    ) -> io::Result<(ExitStatus, SupervisedRun)> {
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
            self.answer_writers();
        }
    }

    fn next_event(&mut self) -> Result<(Tracee, TraceEvent), Errno> {
        const POLLING: Duration = Duration::from_micros(20);
        while self.pacing.pause_overdue() {
            match self.tracer.next_if_ready()? {
                Some(event) => return Ok(event),
                None => thread::sleep(POLLING),
            }
        }
        self.tracer.next()
    }

    /// A parent that is killed during a fork never tells of its child.
    fn adopt_orphans(&mut self) {
        let is_spawning = |thread: &Thread| match &thread.phase {
            Phase::Syscall(call) => matches!(call.purpose, CallPurpose::Spawn { .. }),
            _ => false,
        };
        (self.spawners).retain(|id| self.threads.get(id).is_some_and(is_spawning));
        if self.spawners.is_empty() {
            for (child, event) in self.unclaimed.drain() {
                self.expected.insert(child, None);
                self.tracer.put_back(child, event);
            }
        }
    }

    /// Lets a thread go that is not to go on in translation.
    fn settle(&mut self, id: Tracee, handled: Result<Fate, Halt>) -> io::Result<()> {
        if let Ok(Fate::Leaves) | Err(Halt::Obstacle(_)) = handled {
            // These fail only for a thread that is being killed.
            let _ = self.pacing.release(id);
            let _ = self
                .threads
                .get(&id)
                .map(|it| it.set_user_dispatch(id, true));
        }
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

    fn handle(&mut self, id: Tracee, event: TraceEvent) -> Result<Fate, Halt> {
        match event {
            TraceEvent::Ended(status) => return Ok(self.on_end(id, status)),
            TraceEvent::Executed => return self.on_exec(id),
            TraceEvent::Suspended(_) => {}
            _ => self.pacing.ask_again(id),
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
            TraceEvent::Signal(signal) => self.on_signal(id, &mut thread, signal),
            TraceEvent::Syscall => self.on_syscall(id, &mut thread),
            TraceEvent::Spawned => self.on_spawn(id, &mut thread),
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
    fn on_pause(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        event: TraceEvent,
    ) -> Result<Fate, Halt> {
        if let (TraceEvent::Suspended(signal), false) = (event, thread.is_leaving) {
            id.resume(Resume::Listen, None)?;
            if id == self.command {
                self.job_control.stop_like(signal);
            }
            return Ok(Fate::Stays);
        }
        let registers = id.registers()?;
        let must_leave_cache = thread.cache().must_be_left()
            || thread.is_leaving
            || self.pacing.is_deferring(id)
            || waits::is_cut_short(id, &registers);
        let registers = match thread.phase {
            Phase::InCache if must_leave_cache => Some(self.leave_cache(id, thread)?.registers),
            Phase::Stepping(address, _) if address == registers.instruction_pointer() => {
                Some(registers)
            }
            Phase::AwaitingCache => return self.go_on(id, thread, registers, None),
            Phase::Syscall(_) if thread.is_leaving => return Ok(Fate::Leaves),
            _ => None,
        };
        self.pacing.release(id)?;
        let fate = match registers {
            Some(registers) => self.carry_on(id, thread, registers),
            None => self.resume(id, thread, None),
        };
        // A signal that was deferred must not be again.
        thread.resumed_at = 0;
        fate
    }

    fn on_spawn(&mut self, id: Tracee, thread: &mut Thread) -> Result<Fate, Halt> {
        let child = id.other_in_event()?;
        let shares_memory = match &mut thread.phase {
            Phase::Syscall(call) => matches!(
                std::mem::take(&mut call.purpose),
                CallPurpose::Spawn {
                    shares_memory: true
                }
            ),
            _ => false,
        };
        let is_profiled = (self.clock.as_ref()).is_some_and(|it| it.readings.is_per_thread());
        if let Phase::Syscall(call) = &mut thread.phase
            && shares_memory
            && is_profiled
            && self.fixes_random_files
        {
            call.purpose = CallPurpose::Spawned(HeadStart::of(child));
        }
        let first_event = self.unclaimed.remove(&child);
        // A child that was killed at once may have had its last event already.
        if first_event.is_some() || (!self.is_tracing(child) && process::is_traced(child)) {
            self.expected
                .insert(child, shares_memory.then(|| Rc::clone(&thread.space)));
            self.tracer.crowd.expect(child);
            self.pacing.pass_on(id, child);
            if let Some(clock) = &mut self.clock {
                clock.add(child, clock.readings.monotonic(id));
            }
        }
        if let Some(event) = first_event {
            self.tracer.put_back(child, event);
        }
        // The parent of a `vfork` cannot pause.
        self.pacing.release(id)?;
        self.resume(id, thread, None)
    }

    fn on_birth(
        &mut self,
        id: Tracee,
        space: Option<SharedSpace>,
        event: TraceEvent,
    ) -> Result<Fate, Halt> {
        if let TraceEvent::Suspended(_) = event {
            self.tracer.owe_pause(id);
        }
        self.pacing.release(id)?;
        // Most threads run little code, and so do most children before they execute a program.
        self.begin(id, space, TableSize::Small)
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
        self.written_files.note_exec(id);
        let registers = id.registers()?;
        let stack = registers.stack_pointer();
        if !self.has_started && process::is_privileged(id, &process::entry(id, "exe")) {
            return Err(GapCause::Privileged.into());
        } else if !registers.is_64_bit() {
            return Err(GapCause::Not64Bit.into());
        } else if self.is_posing {
            auxiliary::hide_the_machine(id, stack).map_err(GapCause::Unreadable)?;
        } else if self.clock.is_some() {
            auxiliary::hide_the_vdso(id, stack).map_err(GapCause::Unreadable)?;
        }
        let fate = self.begin(id, None, TableSize::Large)?;
        self.has_started = true;
        Ok(fate)
    }

    /// Gives a new thread or program a cache, and starts it there.
    fn begin(
        &mut self,
        id: Tracee,
        space: Option<SharedSpace>,
        tables: TableSize,
    ) -> Result<Fate, Halt> {
        let space = space.map_or_else(|| self.open_space(id), Ok)?;
        // A line of the clock's board and a stack of calls go with a cache, and belong to one thread.
        let may_lend = self.clock.is_none() && !self.counting.traces_calls;
        let borrowed = space.borrow().cache_if_crowded().filter(|_| may_lend);
        let taken = match borrowed {
            Some(cache) => Ok((cache, Tenure::BORROWER)),
            None => (self.take_cache(id, None, &mut space.borrow_mut(), tables))
                .map(|it| (it, Tenure::OWNER)),
        };
        let (cache, tenure) = match taken {
            Ok(taken) => taken,
            Err(obstacle) => {
                self.ask_others_to_leave(id, space);
                return Err(obstacle.into());
            }
        };
        let memory = Arc::clone(&space.borrow().memory);
        let mut thread = Thread {
            space,
            memory,
            cache,
            phase: if tenure.has_cache {
                Phase::InCache
            } else {
                Phase::AwaitingCache
            },
            tenure,
            is_leaving: self.status.is_some(),
            resumed_at: 0,
            dispatch: None,
        };
        self.watch_calls(&thread);
        self.start_clock(id, &thread);
        let registers = id.registers().map_err(Halt::from);
        let fate = registers.and_then(|it| self.go_on(id, &mut thread, it, None));
        self.threads.insert(id, thread);
        fate
    }

    fn open_space(&self, id: Tracee) -> Result<SharedSpace, Halt> {
        let memory = Memory::open(id, &self.written_files);
        let memory = memory.map_err(|error| GapCause::Unreadable(error.into()))?;
        let kind = ProcessKind {
            program: memory.first_code(),
            first_instruction: id.registers()?.instruction_pointer(),
            counting: self.counting,
            is_posing: self.is_posing,
            has_board: (self.clock.as_ref()).is_some_and(|it| it.readings.counts.board().is_some()),
        };
        Ok(Space::new(memory, kind))
    }

    /// `instruction` is one with which the thread can be made to call the kernel, if one is known.
    pub(super) fn take_cache(
        &mut self,
        id: Tracee,
        instruction: Option<u64>,
        space: &mut Space,
        tables: TableSize,
    ) -> Result<SharedCache, GapCause> {
        if let Some(free) = space.free_caches.pop() {
            free.lock().user = Some(id);
            return Ok(free);
        }
        let spare = space.spare_caches.pop_front().filter(|spare| {
            let map = |calls: &mut Injection| {
                loader::map_again(calls, &mut space.places, &spare.lock().segment)
            };
            (self.tracer.inject_without_cache(id, instruction, map)).is_ok()
        });
        let cache = match spare {
            Some(spare) => {
                spare.lock().reuse_in(Arc::clone(&space.memory));
                spare
            }
            None => Arc::new(Mutex::new(self.new_cache(
                id,
                instruction,
                space,
                tables,
            )?)),
        };
        space.add_cache(&cache);
        cache.lock().user = Some(id);
        Ok(cache)
    }

    fn new_cache(
        &mut self,
        id: Tracee,
        instruction: Option<u64>,
        space: &mut Space,
        tables: TableSize,
    ) -> Result<ThreadCache, GapCause> {
        let board = (self.clock.as_ref()).and_then(|it| it.readings.counts.board());
        let sibling = space
            .caches()
            .next()
            .and_then(|it| Some(it.line.as_ref()?.seat));
        if board.is_some() && !process::shares_ipc(id) {
            return Err(GapCause::OtherNamespace);
        }
        let line =
            (board.map(|it| it.take_line(sibling)).transpose()).map_err(GapCause::NoCache)?;
        let map = |calls: &mut Injection| {
            loader::map_segment(calls, &mut space.places, board.map(|it| &it.segment))
        };
        let segment =
            (self.tracer.inject_without_cache(id, instruction, map)).map_err(GapCause::NoCache)?;
        let cache = ThreadCache::new(segment, Arc::clone(&space.memory), space.kind, line, tables);
        cache.map_err(|_| GapCause::NoCache(Errno(libc::ENOSPC)))
    }
}
