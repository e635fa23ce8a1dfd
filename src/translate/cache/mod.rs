//! One thread's copies of the program's code. They change only while that thread is out of them, or
//! waits in its trap.

mod contents;
mod exits;
mod gates;
mod guesses;
mod index;
mod linking;
mod logs;
mod path;
mod recovery;

use std::ops::Range;

use allocator_api2::alloc::Allocator;

pub(crate) use contents::Counting;
pub(crate) use exits::{CodeRequest, Exit};
pub(crate) use index::InstructionId;
pub(crate) use recovery::{Position, Recovered};

use super::arch::{
    Assembler, MAX_BLOCK_INSTRUCTIONS, MAX_BLOCK_PROBES, Registers, Routines, retarget_landing,
};
use super::host::{Host, NoCopy, StoppedThread};
use super::layout::{Area, BranchTable, Data, Slot, TableSize};
use super::weights::{Quantities, Weights, Work};
use contents::Contents;
use exits::Need;
use linking::Linker;

/// That many returns lose about as much time by missing as it takes to copy a small thread's code again.
const SPARE_MISSES: u64 = 1 << 15;

pub(crate) struct Cache<A: Allocator>(Contents<A>);

impl<A: Allocator + Default> Cache<A> {
    /// The host must have put the routines at the start of [`Area::Stubs`].
    pub fn new(data: Data, routines: Routines, counting: Counting, tables: TableSize) -> Self {
        let mut cache = Self(Contents::new(data.layout, routines, counting, tables));
        cache.reset_tables(data);
        cache
    }

    pub fn routines(&self) -> &Routines {
        &self.0.routines
    }

    pub fn counting(&self) -> Counting {
        self.0.counting
    }

    /// Empties the cache, and has new copies count that.
    pub fn start_counting(&mut self, host: &mut dyn Host, counting: Counting) {
        self.settle(host);
        self.forget_return_points(host.data());
        self.0.clear(host.data(), counting);
        self.reset_tables(host.data());
        host.forget_sources();
    }

    pub fn is_stale(&self) -> bool {
        self.0.is_stale
    }

    /// Has the next request throw all copies away.
    pub fn mark_stale(&mut self) {
        self.0.is_stale = true;
    }

    /// Why the thread is in its trap. `None` if it is for a reason of the host's.
    pub fn exit(&self, data: Data) -> Option<Exit> {
        self.0.exit(data)
    }

    /// Returns where the thread must go on. It must be stopped, or in its host's dispatcher. After an
    /// error it has left the cache, and all that it ran is counted.
    pub fn provide(
        &mut self,
        host: &mut dyn Host,
        mut request: CodeRequest,
    ) -> Result<u64, NoCopy> {
        let position = |request| Position::InTrap(Exit::To(request));
        let was_in_doubt = host.data().get(Slot::MappingsInDoubt) != 0;
        host.data().set(Slot::MappingsInDoubt, 0);
        self.0.is_stale |= was_in_doubt && !host.sources_hold();
        // The branch that has asked may be in a copy that is discarded.
        if was_in_doubt && !self.is_stale() && self.revoke(host, position(request)) {
            request = CodeRequest::start(request.address);
        }
        if !self.can_grow(host) {
            self.leave(host.data(), position(request));
            self.empty(host);
            request = CodeRequest::start(request.address);
            if !self.can_grow(host) {
                return Err(NoCopy::NoMemory);
            }
        } else if let (Need::Replacement(copy), true) = (request.need, was_in_doubt) {
            // The copy has not compared its source yet.
            return Ok(copy);
        }
        let answer = self.link(host, request);
        // A failed guess can have made the cache stale, and then the answer must not be run either.
        let answer = answer.and_then(|it| (!self.is_stale()).then_some(it).ok_or(NoCopy::NoMemory));
        if answer.is_err() {
            self.leave(host.data(), position(request));
        }
        answer
    }

    /// Like `provide`, for a thread that spins in its trap. Only a stopped thread is known to need none
    /// of the copies, so this gives up where that would empty the cache.
    pub fn try_provide(&mut self, host: &mut dyn Host, request: CodeRequest) -> Option<u64> {
        // Nothing is pending after a system call, so the thread can leave the cache and still stop.
        if request.follows_protection() && !host.needs_settling() && host.sources_hold() {
            self.revoke(host, Position::AfterSyscall);
            host.data().set(Slot::MappingsInDoubt, 0);
        }
        let may_grow = host.data().get(Slot::MappingsInDoubt) == 0 && self.can_grow(host);
        let answer = may_grow.then(|| self.link(host, request).ok())?;
        answer.filter(|_| !self.is_stale())
    }

    /// Hands the counts over to the host, and throws all copies away.
    pub fn empty(&mut self, host: &mut dyn Host) {
        self.start_counting(host, self.0.counting);
    }

    /// Readies the copies for another process. All counts are 0, the models know nothing, and no indirect
    /// branch leads anywhere until it is [let through](Self::let_through).
    pub fn restart(&mut self, host: &mut dyn Host) {
        let data = host.data();
        self.0.index.zero(data);
        data.add_to_totals(-data.totals(Quantities::ALL));
        self.0.is_stale |= !self.0.logs.restart(data);
        self.forget_return_points(data);
        // No address has only its top bit set.
        self.retarget(host, |_| Some(1 << 63));
    }

    /// Has indirect branches find the copies of the addresses that `is_known` accepts again.
    pub fn let_through(&mut self, host: &mut dyn Host, is_known: impl Fn(u64) -> bool) {
        self.retarget(host, |target| is_known(target).then_some(target));
    }

    /// Hands the counts by address over to the host, if they are kept. The totals stay as they are.
    pub fn settle(&mut self, host: &mut dyn Host) {
        self.0.catch_up(host.data());
        if self.0.counting.by_address {
            self.0.index.solve(host.data());
            self.visit_solved(|address, work, runs| host.settle(address, work, runs));
            self.zero_runs(host.data());
        }
    }

    /// Tells `visit` the address, the kind and the count of all work, and keeps them. They are exact
    /// while the thread is out of the cache, or in a system call.
    pub fn visit_runs(&mut self, data: Data, visit: impl FnMut(u64, Work, u64)) {
        if self.0.counting.by_address {
            self.0.catch_up(data);
            self.0.index.solve(data);
            self.visit_solved(visit);
        }
    }

    fn visit_solved(&self, mut visit: impl FnMut(u64, Work, u64)) {
        self.0.index.visit_runs(&mut visit);
        (self.0.logs).visit_incidents(|_, address, work, count| visit(address, work, count));
    }

    /// Like `visit_runs`, for incidents and for only the blocks whose position and runs `has_changed`
    /// accepts. `visit` is also told a position among the instructions or among the incidents, which
    /// holds for one [generation](Self::generation).
    pub fn visit_changed_runs(
        &mut self,
        data: Data,
        has_changed: impl FnMut(usize, u64) -> bool,
        mut visit: impl FnMut(usize, u64, Work, u64),
    ) {
        self.0.catch_up(data);
        self.0.index.solve(data);
        self.0.index.visit_blocks(has_changed, &mut visit);
        self.0.logs.visit_incidents(visit);
    }

    /// Has the models forget the branches and the latest accesses so far.
    pub fn cool_models(&mut self, data: Data) {
        self.0.catch_up(data);
        self.0.logs.cool_models();
    }

    /// How often the copies have been thrown away.
    pub fn generation(&self) -> u64 {
        self.0.generation
    }

    /// Counts the runs of each instruction from 0 again. The totals stay as they are.
    pub fn zero_runs(&mut self, data: Data) {
        data.add_to_totals(self.only_in_counters(data));
        self.0.index.zero(data);
        self.0.catch_up(data);
        self.0.logs.zero_tallies();
    }

    /// What the thread has run, which is exact whenever the runs are.
    pub fn totals(&mut self, data: Data) -> Weights {
        self.0.catch_up(data);
        data.totals(Quantities::ALL) + self.only_in_counters(data) + self.0.logs.totals()
    }

    /// Finds the program's state for a thread that has stopped anywhere in the cache. That may move the
    /// thread on a little, and it can go on from its `registers` as if nothing had happened. `None` if
    /// it is somewhere else.
    pub fn recover(
        &self,
        data: Data,
        thread: &mut dyn StoppedThread,
        registers: &mut Registers,
    ) -> Option<Recovered> {
        self.0.recover(data, thread, registers)
    }

    /// Counts that the thread will not go on from `position`. False if there is no memory for that.
    pub fn leave(&mut self, data: Data, position: Position) -> bool {
        self.0.leave(data, position)
    }

    /// Where a watched system call lies in the program.
    pub fn syscall_source(&self, call: InstructionId) -> Range<u64> {
        let (index, address) = (&self.0.index, self.0.index.address_of(call));
        address..address + u64::from(index.instructions[call.0 as usize].original_length)
    }

    /// Where a thread goes on that is to make a watched system call in the cache after all.
    pub fn syscall_copy(&self, call: InstructionId) -> u64 {
        let copy = self.0.index.instructions[call.0 as usize];
        self.0.layout.area(Area::Copies).start + u64::from(copy.start) + copy.syscall_offset()
    }

    /// Discards the copies of the pages that have changed. If there are any, it takes the thread out of
    /// the cache, and returns true.
    fn revoke(&mut self, host: &mut dyn Host, position: Position) -> bool {
        let mut has_left = host.needs_settling();
        if has_left {
            self.leave(host.data(), position);
            self.settle(host);
        }
        while let Some(page) = host.next_revoked() {
            if !std::mem::replace(&mut has_left, true) {
                self.leave(host.data(), position);
            }
            let contents = &mut self.0;
            Linker { contents, host }.revoke(page);
        }
        has_left
    }

    fn link(&mut self, host: &mut dyn Host, mut request: CodeRequest) -> Result<u64, NoCopy> {
        let answer = self.link_with_branches(host, request)?;
        while request.is_for_landing()
            && self.0.is_young()
            && let Some(next) = self.0.guesses.after_landing(request)
            // A copy that exists may be of an earlier process's code.
            && !self.0.blocks.contains_key(&next.address)
            && self.0.has_landings_to_spare()
            && self.can_grow(host)
            && self.link_with_branches(host, next).is_ok()
        {
            request = next;
        }
        Ok(answer)
    }

    fn link_with_branches(
        &mut self,
        host: &mut dyn Host,
        request: CodeRequest,
    ) -> Result<u64, NoCopy> {
        let contents = &mut self.0;
        contents
            .guesses
            .restart(request.address, contents.is_young());
        let answer = Linker { contents, host }.meet(request)?;
        for _ in 0..guesses::MAX_GUESSES {
            let contents = if self.can_grow(host) {
                &mut self.0
            } else {
                break;
            };
            if !(Linker { contents, host }).guess() {
                break;
            }
        }
        Ok(answer)
    }

    /// Makes room for one path. A block has at most three counters and six exits.
    fn can_grow(&mut self, host: &mut dyn Host) -> bool {
        let (contents, blocks) = (&mut self.0, path::MAX_BLOCKS + 1);
        let used = |area, end: u64| end - contents.layout.area(area).start;
        let code = used(Area::Copies, contents.end) + Assembler::ROOM as u64;
        let counters = contents
            .layout
            .counter(contents.index.edges.len() + 3 * blocks);
        let needs_probes = contents.counting.quantities.need_probes();
        !contents.is_stale
            && !contents.needs_larger_tables(host.data())
            && host.make_room(Area::Copies, code)
            && host.make_room(Area::Data, used(Area::Data, counters))
            && contents.exits.reserve(host, 6 * blocks)
            && (!needs_probes || contents.logs.reserve(blocks * MAX_BLOCK_PROBES))
            && (contents.index).reserve(blocks, blocks * MAX_BLOCK_INSTRUCTIONS, 3 * blocks)
            && contents.blocks.try_reserve(blocks).is_ok()
            && contents.prologues.try_reserve(1).is_ok()
            && contents.landings.try_reserve(1).is_ok()
            && contents.entrances.try_reserve(1).is_ok()
    }

    /// What the counters stand for, in the quantities whose totals the copies do not add to.
    fn only_in_counters(&self, data: Data) -> Weights {
        let counted = self.0.index.counted(data);
        Weights::from_fn(|it| u64::from(!self.0.counting.totals.contains(it)) * counted[it])
    }

    fn retarget(&self, host: &mut dyn Host, change: impl Fn(u64) -> Option<u64>) {
        for &(target, landing) in &self.0.landings {
            if let Some((address, bytes)) = change(target).map(|it| retarget_landing(landing, it)) {
                host.write_code(address, &bytes);
            }
        }
    }

    /// Call it before the size of the tables changes.
    fn forget_return_points(&self, data: Data) {
        if self.0.end != self.0.layout.area(Area::Copies).start {
            data.forget_return_points(self.0.return_points);
        }
    }

    /// Removes all that leads an indirect branch to a copy.
    fn reset_tables(&mut self, data: Data) {
        self.0.logs.rewind(data);
        self.0.exits.traces_calls = self.0.counting.traces_calls;
        let routines = &self.0.routines;
        for (table, nowhere) in [
            (BranchTable::Jumps, routines.missed_jump),
            (BranchTable::Calls, self.0.for_calls().missed),
        ] {
            (data.table(table, self.0.tables).iter()).for_each(|it| it.set(nowhere));
        }
        let is_small = self.0.return_points == TableSize::Small;
        data.set(Slot::SpareMisses, u64::from(is_small) * SPARE_MISSES);
        data.set(
            Slot::HasSmallTables,
            (self.0.tables == TableSize::Small).into(),
        );
    }
}
