//! The supervisor's part in a counting clock: the reads that stop, and the waits.

use std::rc::Rc;

use super::clock_counts::TranslatedCounts;
use super::resuming::Fate;
use super::spaces::SharedSpace;
use super::state::{Halt, Supervisor, Thread, TrappedRead};
use crate::program::command::clock::{Clock, ClockCounts, ClockId, ClockRequest, WaitEnding};
use crate::program::command::snapshot::{EventTotals, Journal, RunSnapshot};
use crate::program::command::types::{ClockAnswer, ClockKind, GapCause};
use crate::sys::trace::{Call, SyscallStop, TraceEvent, Tracee, UserRegs};
use crate::translate::arch::{SyscallFilter, ThreadState};
use crate::translate::board::Field;

/// Decides what a command's clocks show.
pub trait ClockWatcher {
    /// Is called for each read of a counting clock, while the reading thread is stopped.
    fn on_read(&mut self, read: &mut ClockRead<'_>) -> ClockAnswer;
}

impl Supervisor {
    /// Has a thread that has just been given its cache count from 0.
    pub(super) fn start_clock(&mut self, id: Tracee, thread: &Thread) {
        let seat = thread.cache().line.as_ref().map(|line| line.seat);
        if let Some((clock, seat)) = self.clock.as_mut().zip(seat)
            && let TranslatedCounts::OnBoard(board, seats) = &mut clock.readings.counts
        {
            let total = board.field(seat.line, Field::Total).get();
            board.field(seat.line, Field::ThreadBase).set(total);
            seats.insert(id, seat);
            (clock.readings.counts).show_offset(id, clock.readings.offset(id));
        }
    }

    /// What the thread is about to ask of the clock, if there is one.
    pub(super) fn clock_request(&self, id: Tracee, registers: &UserRegs) -> Option<ClockRequest> {
        let next = registers.next_call();
        let call = Call {
            number: next.number,
            arguments: next.arguments,
            stack_pointer: registers.stack_pointer(),
        };
        self.clock
            .as_ref()
            .and_then(|_| ClockRequest::of(id, &call))
    }

    /// Tells the clock of a call that is made in place. Returns whether the thread is left stopped.
    pub(super) fn follow_call(&mut self, id: Tracee) -> Result<bool, Halt> {
        let Some(clock) = &mut self.clock else {
            return Ok(false);
        };
        match id.syscall_stop()? {
            Some(SyscallStop::Start(call)) => clock.begin_call(id, &call)?,
            Some(SyscallStop::End(result)) => {
                let is_held = clock.end_call(id, result)? == WaitEnding::IsHeld;
                if is_held {
                    self.tracer.postpone(id, TraceEvent::Syscall);
                }
                return Ok(is_held);
            }
            None => {}
        }
        Ok(false)
    }

    /// Answers a thread that has stopped in its trap to read a clock.
    pub(super) fn on_read(
        &mut self,
        id: Tracee,
        read: &TrappedRead,
        watcher: Option<&mut (dyn ClockWatcher + '_)>,
    ) -> Result<Fate, Halt> {
        let mut registers = read.registers;
        registers.set_instruction_pointer(read.copy);
        if self.write_reading(id, read, watcher)? {
            SyscallFilter::skip_call(&mut registers);
        }
        let Some(mut thread) = self.threads.remove(&id) else {
            return Ok(Fate::Stays);
        };
        let fate = self.resume_with(id, &mut thread, &registers);
        self.threads.insert(id, thread);
        fate
    }

    /// Returns false to leave the call to the kernel.
    fn write_reading(
        &mut self,
        id: Tracee,
        read: &TrappedRead,
        watcher: Option<&mut (dyn ClockWatcher + '_)>,
    ) -> Result<bool, Halt> {
        let board = (self.clock.as_ref()).and_then(|it| it.readings.counts.board());
        if board.is_some_and(|it| it.needs_every_read()) {
            for space in self.spaces() {
                (space.borrow().caches()).for_each(|mut it| it.correct_line());
            }
        }
        self.clock.iter_mut().for_each(Clock::catch_up);
        let supervisor = &*self;
        let answer = watcher.map(|it| {
            it.on_read(&mut ClockRead {
                supervisor,
                id,
                read,
            })
        });
        let Some(clock) = &mut self.clock else {
            return Ok(false);
        };
        match (answer, &mut clock.readings.counts) {
            (Some(ClockAnswer::Advance(more)), TranslatedCounts::Chosen(time)) => {
                *time = time.saturating_add(more);
            }
            (Some(ClockAnswer::End), _) => {
                let others = self.threads.keys().chain(self.expected.keys());
                // One that has been killed already needs no signal.
                (others.chain(self.unclaimed.keys())).for_each(|it| _ = it.send(libc::SIGKILL));
                return Ok(false);
            }
            _ => {}
        }
        match clock.readings.answer(read.clock, id, read.into) {
            Err(errno) if id.registers().is_ok() => {
                self.note_gap_in(id, GapCause::Unreadable(errno));
                Ok(false)
            }
            answered => Ok(answered?),
        }
    }

    fn spaces(&self) -> Vec<SharedSpace> {
        let threads = self.threads.values();
        let expected = self.expected.values().flatten();
        let mut spaces = Vec::from_iter(threads.map(|it| &it.space).chain(expected).cloned());
        spaces.sort_unstable_by_key(Rc::as_ptr);
        spaces.dedup_by(|one, other| Rc::ptr_eq(one, other));
        spaces
    }
}

/// A read of a counting clock, and what the command has done until then.
pub struct ClockRead<'a> {
    supervisor: &'a Supervisor,
    id: Tracee,
    read: &'a TrappedRead,
}

impl ClockRead<'_> {
    /// The id of the thread that reads.
    pub fn thread(&self) -> u32 {
        self.id.0
    }

    /// The program's own address of the system call.
    pub fn instruction_pointer(&self) -> u64 {
        self.read.registers.instruction_pointer()
    }

    /// Its `rsp` at the system call.
    pub fn stack_pointer(&self) -> u64 {
        self.read.registers.stack_pointer()
    }

    /// Its `rbp` at the system call.
    pub fn frame_pointer(&self) -> u64 {
        self.read.registers.frame_pointer()
    }

    /// Which clock it reads.
    pub fn clock(&self) -> ClockKind {
        match self.read.clock {
            ClockId::Monotonic => ClockKind::Monotonic,
            ClockId::Process(_) => ClockKind::ProcessCpu,
            ClockId::Thread(_) => ClockKind::ThreadCpu,
        }
    }

    /// The nanoseconds by which waits and timers have advanced the clock so far.
    pub fn waited(&self) -> u64 {
        (self.supervisor.clock.as_ref()).map_or(0, |clock| clock.readings.waited())
    }

    /// Reads the program's memory. Returns whether all of it was there.
    pub fn read_memory(&self, address: u64, into: &mut [u8]) -> bool {
        let thread = self.supervisor.threads.get(&self.id);
        thread.is_some_and(|it| it.memory().read(address, into))
    }

    /// What all threads and children have run so far.
    pub fn totals(&self) -> EventTotals {
        let mut totals = self.supervisor.outcome.executions.totals();
        for space in self.supervisor.spaces() {
            for mut cache in space.borrow().caches() {
                let cache = &mut *cache;
                totals += cache.copies.totals(cache.segment.data());
            }
        }
        EventTotals(totals)
    }

    /// Keeps what has run so far from swaying later modelled figures.
    pub fn cool_models(&mut self) {
        for space in self.supervisor.spaces() {
            for mut cache in space.borrow().caches() {
                let cache = &mut *cache;
                cache.copies.cool_models(cache.segment.data());
            }
        }
    }

    /// The totals by address. It is empty unless functions are kept.
    pub fn snapshot(&mut self) -> RunSnapshot {
        let snapshot = |journal: &Journal| {
            for space in self.supervisor.spaces() {
                (space.borrow().caches()).for_each(|mut it| it.add_to_journal(journal));
            }
            journal.snapshot()
        };
        (self.supervisor.outcome.executions.journal()).map_or_else(RunSnapshot::default, snapshot)
    }
}
