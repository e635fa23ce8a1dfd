//! A traced thread's code cache. This process writes it, and the thread runs it.

mod board;
mod journaled;
mod segment;
mod source;

use std::ffi::c_long;
use std::ops::Range;

use allocator_api2::alloc::Global;

pub(super) use board::{Board, BoardLine};
pub(super) use segment::Segment;
pub(super) use source::Surroundings;

use super::clock::{ClockId, TIMED_FUTEXES};
use super::executions::CommandRuns;
use super::injection::Injection;
use super::snapshot::Journal;
use super::tracer::Tracer;
use crate::sys::Errno;
use crate::sys::trace::{Tracee, mask_of};
use crate::translate::arch::{Assembler, ClockReads, Overflow, Registers, Routines, TrapKind};
use crate::translate::board::Field;
use crate::translate::cache::{Cache, CodeRequest, Counting, Exit, GUESSES, Position, Recovered};
use crate::translate::host::{NoCopy, Trust};
use crate::translate::layout::{Area, Data, EXACT_SYSCALLS, Slot};
use crate::translate::weights::{Quantities, Weights};
use journaled::Journaled;
use source::{CommandHost, UsedPages};

pub(super) struct ThreadCache {
    pub copies: Cache<Global>,
    pub segment: Segment,
    /// The thread that runs in it. When that has ended, the cache is kept for the next.
    pub user: Option<Tracee>,
    /// Where its total goes, under a clock that counts it.
    pub line: Option<BoardLine>,
    /// What has been put on the line, if the copies do not add to it themselves.
    shown: Weights,
    used: UsedPages,
    journaled: Journaled,
}

impl ThreadCache {
    pub fn new(
        mut segment: Segment,
        user: Tracee,
        mut counting: Counting,
        line: Option<BoardLine>,
    ) -> Result<Self, Overflow> {
        let layout = segment.data().layout;
        let origin = layout.area(Area::Stubs).start;
        let mut code = Assembler::new(layout, origin);
        let mut routines = Routines::generate(&mut code, TrapKind::Supervised);
        let reads = ClockReads {
            monotonic_clocks: &ClockId::MONOTONIC,
            timed_futexes: &TIMED_FUTEXES,
            // With no seat each read stops the thread, so the models can catch up first.
            seat: (line.as_ref().map(|it| it.seat)).filter(|_| !counting.quantities.need_probes()),
        };
        routines.add_filter(&mut code, reads);
        (segment.data()).set(Slot::TrapMask, !mask_of(&[libc::SIGTRAP]));
        let on_board = |line| layout.board().start + Field::Total.offset(line);
        counting.shared_total = reads.seat.map(|seat| on_board(seat.line));
        segment.write(origin, code.finish()?);
        Ok(Self {
            copies: Cache::new(segment.data(), routines, counting),
            segment,
            user: Some(user),
            line,
            shown: Weights::default(),
            used: UsedPages::default(),
            journaled: Journaled::default(),
        })
    }

    pub fn data(&self) -> Data<'_> {
        self.segment.data()
    }

    pub fn watch(&self, syscalls: impl IntoIterator<Item = c_long>) {
        self.data().watch(syscalls);
        self.data().set(Slot::StopsAtEveryCall, 0);
    }

    pub fn watch_every_call(&self) {
        self.data().watch(0..EXACT_SYSCALLS as c_long);
        self.data().set(Slot::StopsAtEveryCall, 1);
    }

    /// The address of an instruction with which the thread can be made to call the kernel.
    pub fn syscall_instruction(&self) -> u64 {
        self.copies.routines().trap.syscall()
    }

    /// Makes the program's `mlockall` for its stopped thread, and returns the result.
    pub fn lock_all_else(&self, tracer: &mut Tracer, id: Tracee, flags: u64) -> Result<i64, Errno> {
        let lock = |calls: &mut Injection| self.segment.lock_all_else(calls, flags);
        tracer.inject(id, self.syscall_instruction(), lock)
    }

    /// Call it when the contents or the protection of `range` have changed.
    pub fn notice_change(&mut self, range: &Range<u64>) {
        if self.used.has(range, Trust::Fixed) {
            self.copies.mark_stale();
        }
        if self.used.has(range, Trust::Checked) {
            self.data().set(Slot::MappingsInDoubt, 1);
        }
    }

    /// Adds what the cache has counted and still holds.
    pub fn add_to(&mut self, executions: &mut CommandRuns) {
        let data = self.segment.data();
        if !self.copies.counting().by_address {
            return executions.add_totals(self.copies.totals(data));
        }
        self.copies.visit_runs(data, |address, work, runs| {
            executions.add(|| self.used.place_of(address), work, runs);
        });
        if let Some(journal) = executions.journal() {
            self.journaled.take_back(&mut journal.entries().changes);
        }
    }

    /// Has the journal show what the cache has counted so far.
    pub fn add_to_journal(&mut self, journal: &Journal) {
        let (data, changes) = (self.segment.data(), &mut journal.entries().changes);
        (self.journaled).update(&mut self.copies, data, &self.used, changes);
    }

    /// Returns where a stopped thread must go on.
    pub fn provide(
        &mut self,
        request: CodeRequest,
        surroundings: &mut Surroundings,
    ) -> Result<u64, NoCopy> {
        let guesses = if self.data().get(Slot::IsHeard) == 0 {
            GUESSES
        } else {
            0
        };
        let syscall = self.syscall_instruction();
        let host = &mut CommandHost::new(&mut self.segment, &mut self.used, syscall, surroundings);
        let provided = self.copies.provide(host, request, guesses);
        self.correct_line();
        provided
    }

    /// Answers a thread that has asked without stopping. If that fails, it has the thread stop, and
    /// returns false.
    pub fn answer(&mut self, surroundings: &mut Surroundings) -> bool {
        let exit = self.copies.exit(self.data());
        let syscall = self.syscall_instruction();
        let host = &mut CommandHost::new(&mut self.segment, &mut self.used, syscall, surroundings);
        let answer = match exit {
            Some(Exit::To(request)) => self.copies.try_provide(host, request),
            _ => None,
        };
        let data = host.segment.data();
        data.set(Slot::Request, 0);
        data.set(
            Slot::Answer,
            answer.unwrap_or(self.copies.routines().trap.stop),
        );
        if answer.is_some() {
            self.copies.read_ahead(host);
        }
        answer.is_some()
    }

    /// Says whether the supervisor will see the thread's requests.
    pub fn set_heard(&self, is_heard: bool) {
        self.data().set(Slot::IsHeard, is_heard.into());
    }

    pub fn has_request(&self) -> bool {
        self.data().get(Slot::Request) != 0
    }

    pub fn is_in_trap(&self, address: u64) -> bool {
        self.copies.routines().trap.holds(address)
    }

    /// Whether a thread at `address` has run the trap's breakpoint.
    pub fn has_trapped(&self, address: u64) -> bool {
        address == self.copies.routines().trap.end
    }

    /// Finds the program's state for a thread that has stopped in the cache with these registers.
    pub fn recover(&mut self, thread: Tracee, mut registers: Registers) -> Option<Recovered> {
        self.data().set(Slot::Request, 0);
        let data = self.segment.data();
        (self.copies).recover(data, &mut self.segment.stopped(thread), &mut registers)
    }

    /// Counts that the thread will not go on from `position`.
    pub fn leave(&mut self, position: Position) {
        self.copies.leave(self.segment.data(), position);
        self.correct_line();
    }

    /// Whether a thread at `address` is in the routine that filters system calls and reads the clock.
    pub fn is_in_filter(&self, address: u64) -> bool {
        (self.copies.routines().filter.as_ref()).is_some_and(|it| it.code.contains(&address))
    }

    /// Puts on the board what the copies have not: all their total if it needs probes, and otherwise what
    /// the cache has added to its own totals on a thread's leaving.
    pub fn correct_line(&mut self) {
        let Some(line) = &self.line else { return };
        if self.copies.counting().shared_total.is_none() {
            let totals = self.copies.totals(self.segment.data());
            line.add(totals - std::mem::replace(&mut self.shown, totals));
        } else {
            let correction = self.data().totals(Quantities::ALL);
            self.data().add_to_totals(-correction);
            line.add(correction);
        }
    }
}
