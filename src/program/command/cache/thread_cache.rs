//! A traced thread's code cache. This process writes it, and the thread runs it.

use std::ffi::c_long;
use std::ops::Range;
use std::sync::Arc;

use allocator_api2::alloc::Global;
use parking_lot::Mutex;

use super::board::BoardLine;
use super::calls::ThreadCalls;
use super::journaled::Journaled;
use super::segment::Segment;
use super::source::{Change, CommandHost, Stop, UsedPages};
use crate::program::command::clock::ClockId;
use crate::program::command::executions::CommandRuns;
use crate::program::command::injection::Injection;
use crate::program::command::memory::SharedTraceeMemory;
use crate::program::command::snapshot::Journal;
use crate::program::command::tracer::Tracer;
use crate::sys::Errno;
use crate::sys::trace::{Tracee, mask_of};
use crate::translate::arch::{
    Assembler, ClockReads, Overflow, Registers, Routines, Transfer, TrapKind,
};
use crate::translate::board::Field;
use crate::translate::cache::{Cache, CodeRequest, Counting, Position, Recovered};
use crate::translate::host::NoCopy;
use crate::translate::layout::{Area, Data, EXACT_SYSCALLS, PAGE_BYTES, Slot, TableSize};
use crate::translate::weights::{Class, Quantities, Weights};

/// What processes must have in common for the caches of one to be of use to the other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::program::command) struct ProcessKind {
    /// The inode and the address of its lowest code.
    pub program: (u64, u64),
    pub first_instruction: u64,
    pub counting: Counting,
    pub is_posing: bool,
    pub has_board: bool,
}

/// The supervisor shares it with the thread's worker.
pub(in crate::program::command) type SharedCache = Arc<Mutex<ThreadCache>>;

pub(in crate::program::command) struct ThreadCache {
    pub copies: Cache<Global>,
    pub segment: Segment,
    /// The thread that runs in it. When that has ended, the cache is kept for the next.
    pub user: Option<Tracee>,
    /// Where its total goes, under a clock that counts it.
    pub line: Option<BoardLine>,
    /// What has been put on the line, if the copies do not add to it themselves.
    shown: Weights,
    pub(super) memory: SharedTraceeMemory,
    pub(super) used: UsedPages,
    journaled: Journaled,
    /// `None` unless they are traced.
    calls: Option<ThreadCalls>,
    is_posing: bool,
    /// How often its thread has stopped for a copy, since it last got a worker.
    pub(super) stops: u32,
}

impl ThreadCache {
    pub fn new(
        mut segment: Segment,
        memory: SharedTraceeMemory,
        kind: ProcessKind,
        line: Option<BoardLine>,
        tables: TableSize,
    ) -> Result<Self, Overflow> {
        let ProcessKind {
            mut counting,
            is_posing,
            ..
        } = kind;
        let layout = segment.data().layout;
        let origin = layout.area(Area::Stubs).start;
        let mut code = Assembler::new(layout, origin);
        let mut routines = Routines::generate(&mut code, TrapKind::Supervised);
        let reads = ClockReads {
            monotonic_clocks: &ClockId::MONOTONIC,
            // With no seat each read stops the thread, so the models can catch up first.
            seat: (line.as_ref().map(|it| it.seat)).filter(|_| !counting.quantities.need_probes()),
        };
        routines.add_filter(&mut code, reads);
        (segment.data()).set(Slot::TrapMask, !mask_of(&[libc::SIGTRAP]));
        let on_board = |line| layout.board().start + Field::Total.offset(line);
        counting.shared_total = reads.seat.map(|seat| on_board(seat.line));
        segment.write(origin, code.finish()?);
        Ok(Self {
            copies: Cache::new(segment.data(), routines, counting, tables),
            calls: (counting.traces_calls).then(|| ThreadCalls::new(segment.data())),
            segment,
            user: None,
            memory,
            line,
            shown: Weights::default(),
            used: UsedPages::default(),
            journaled: Journaled::default(),
            is_posing,
            stops: 0,
        })
    }

    pub(super) fn can_be_reused(&self) -> bool {
        self.segment.id.is_some()
            && self.line.is_none()
            && !self.must_be_left()
            && self.used.are_all_fixed_in_files()
    }

    /// Readies the cache of a process that has ended for one that has `memory`.
    pub fn reuse_in(&mut self, memory: SharedTraceeMemory) {
        (self.memory, self.journaled) = (memory, Journaled::default());
        self.data().set(Slot::Request, 0);
        self.used.doubt_all();
        let (copies, mut host) = self.with_host(None);
        copies.restart(&mut host);
        drop(host);
        self.calls = (self.copies.counting().traces_calls).then(|| ThreadCalls::new(self.data()));
    }

    /// Call it when its thread has ended, or has been let go.
    pub fn release(&mut self) {
        self.user = None;
        self.follow_calls();
        (self.calls.iter_mut()).for_each(|it| it.end_thread(self.segment.data()));
    }

    /// Call it when the thread has been given the copy of `address` from outside the cache.
    pub fn note_arrival(&mut self, transfer: Transfer, address: u64, stack_pointer: u64) {
        if let Some(calls) = &mut self.calls {
            calls.pass(transfer, address, stack_pointer, &self.memory.lock());
        }
    }

    /// Shows the clock and the trace an instruction that did not run from a copy.
    pub fn add_in_place(&mut self, class: Class) {
        (self.line.iter()).for_each(|line| line.add(Weights::of(class)));
        self.follow_calls();
        self.calls
            .iter_mut()
            .for_each(ThreadCalls::add_instruction_in_place);
    }

    pub(super) fn follow_calls(&mut self) {
        if let Some(calls) = &mut self.calls {
            calls.follow(self.segment.data(), &self.memory.lock());
        }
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
    pub fn notice_change(&mut self, range: &Range<u64>, change: Change) {
        let touched = self.used.notice(range, change);
        if touched.fixed {
            self.copies.mark_stale();
        }
        if touched.other {
            self.data().set(Slot::MappingsInDoubt, 1);
        }
    }

    /// Whether the thread must leave the cache before it runs any more of it.
    pub fn must_be_left(&self) -> bool {
        self.copies.is_stale() || self.used.has_revoked()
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
        if let Some((all, own)) = executions.calls.as_mut().zip(self.calls.take()) {
            all.add(&own.calls);
        }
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
    pub fn provide(&mut self, mut request: CodeRequest, mut stop: Stop) -> Result<u64, NoCopy> {
        // It may have asked only because a landing was hidden.
        if self.confirm_pages(&mut stop) && request.is_for_landing() {
            request = CodeRequest::start(request.address);
        }
        if self.used.is_unconfirmed(request.address) {
            self.copies.mark_stale();
        }
        let (copies, mut host) = self.with_host(Some(stop));
        let provided = copies.provide(&mut host, request);
        drop(host);
        self.follow_calls();
        self.correct_line();
        provided
    }

    /// Opens the way to the copies of the earlier process's pages that this one has mapped too. Returns
    /// whether there are any.
    fn confirm_pages(&mut self, stop: &mut Stop) -> bool {
        if !self.used.needs_confirming(&self.memory.lock()) {
            return false;
        }
        let Some(pages) = self.used.confirm(&mut self.memory.lock(), stop) else {
            self.copies.mark_stale();
            return false;
        };
        if !pages.is_empty() {
            let (copies, mut host) = self.with_host(None);
            copies.let_through(&mut host, |it| {
                pages.binary_search(&(it - it % PAGE_BYTES)).is_ok()
            });
        }
        !pages.is_empty()
    }

    pub(super) fn with_host<'a>(
        &'a mut self,
        stop: Option<Stop<'a>>,
    ) -> (&'a mut Cache<Global>, CommandHost<'a>) {
        let host = CommandHost {
            syscall: self.syscall_instruction(),
            segment: &mut self.segment,
            used: &mut self.used,
            memory: &self.memory,
            stop,
            is_posing: self.is_posing,
        };
        (&mut self.copies, host)
    }

    pub fn is_asking(&self) -> bool {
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
