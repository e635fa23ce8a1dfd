//! One thread's copies of the program's code. They change only while that thread is out of them, or
//! waits in its trap.

mod contents;
mod exits;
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

use super::arch::{Assembler, MAX_BLOCK_INSTRUCTIONS, MAX_BLOCK_PROBES, Registers, Routines};
use super::block::Block;
use super::host::{Host, NoCopy, StoppedThread, Trust};
use super::layout::{Area, BranchTable, Data, Slot};
use super::weights::{Quantities, Weights, Work};
use contents::Contents;
use exits::Need;
use linking::Linker;

/// A system call or a stop costs as much as a dozen paths. A host whose requests are that dear has
/// this many more copied with each, on a guess.
pub(crate) const GUESSES: usize = 32;

pub(crate) struct Cache<A: Allocator>(Contents<A>);

impl<A: Allocator + Default> Cache<A> {
    /// The host must have put the routines at the start of [`Area::Stubs`].
    pub fn new(data: Data, routines: Routines, counting: Counting) -> Self {
        let mut cache = Self(Contents::new(data.layout, routines, counting));
        cache.reset_tables(data);
        cache
    }

    pub fn routines(&self) -> &Routines {
        &self.0.routines
    }

    pub fn counting(&self) -> Counting {
        self.0.counting
    }

    /// Throws all copies away, and has new ones count that.
    pub fn start_counting(&mut self, host: &mut dyn Host, counting: Counting) {
        self.empty(host);
        (self.0.counting, self.0.block) = (counting, Block::new(counting.quantities));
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
        guesses: usize,
    ) -> Result<u64, NoCopy> {
        let position = |request| Position::InTrap(Exit::To(request));
        let was_in_doubt = host.data().get(Slot::MappingsInDoubt) != 0;
        host.data().set(Slot::MappingsInDoubt, 0);
        if (was_in_doubt && !host.sources_hold()) || !self.can_grow(host, guesses) {
            self.leave(host.data(), position(request));
            self.empty(host);
            request = CodeRequest::start(request.address);
            if !self.can_grow(host, guesses) {
                return Err(NoCopy::NoMemory);
            }
        } else if let (Need::Replacement(copy), true) = (request.need, was_in_doubt) {
            // The copy has not compared its source yet.
            return Ok(copy);
        }
        let answer = self.link(host, request, guesses);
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
        let may_grow = host.data().get(Slot::MappingsInDoubt) == 0 && self.can_grow(host, 0);
        may_grow.then(|| self.link(host, request, 0).ok())?
    }

    /// Decodes the block that the thread most likely asks for next, while it is on its way there.
    pub fn read_ahead(&mut self, host: &mut dyn Host) {
        let contents = &mut self.0;
        if let Some(Exit::To(next)) = contents.open_end.and_then(|it| contents.exits.get(it.stub))
            && contents.block.trust == Trust::Fixed
            && !contents.blocks.contains_key(&next.address)
        {
            let limit = contents.counting.function_end(next.address);
            // The program may never go there.
            let _ = contents.block.read(host, next.address, limit);
        }
    }

    /// Hands the counts over to the host, and throws all copies away.
    pub fn empty(&mut self, host: &mut dyn Host) {
        self.settle(host);
        self.0.clear();
        self.reset_tables(host.data());
        host.forget_sources();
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

    fn link(
        &mut self,
        host: &mut dyn Host,
        request: CodeRequest,
        guesses: usize,
    ) -> Result<u64, NoCopy> {
        let (end, contents) = (self.0.end, &mut self.0);
        contents.unlinked.clear();
        let mut linker = Linker { contents, host };
        let answer = linker.meet(request)?;
        if linker.contents.end != end {
            linker.guess(guesses);
        }
        Ok(answer)
    }

    /// Makes room for one request. A block has at most two counters and four exits.
    fn can_grow(&mut self, host: &mut dyn Host, guesses: usize) -> bool {
        let (contents, paths) = (&mut self.0, 1 + guesses);
        let blocks = paths * (path::MAX_BLOCKS + 1);
        let used = |area, end: u64| end - contents.layout.area(area).start;
        let code = used(Area::Copies, contents.end) + (paths * Assembler::ROOM) as u64;
        let counters = contents
            .layout
            .counter(contents.index.edges.len() + 2 * blocks);
        let needs_probes = contents.counting.quantities.need_probes();
        !contents.is_stale
            && host.make_room(Area::Copies, code)
            && host.make_room(Area::Data, used(Area::Data, counters))
            && contents.exits.reserve(host, 4 * blocks)
            && (!needs_probes || contents.logs.reserve(blocks * MAX_BLOCK_PROBES))
            && (contents.index).reserve(blocks, blocks * MAX_BLOCK_INSTRUCTIONS, 2 * blocks)
            && contents.blocks.try_reserve(blocks).is_ok()
            && contents.prologues.try_reserve(paths).is_ok()
            && contents.entrances.try_reserve(1).is_ok()
    }

    /// What the counters stand for, in the quantities whose totals the copies do not add to.
    fn only_in_counters(&self, data: Data) -> Weights {
        let counted = self.0.index.counted(data);
        Weights::from_fn(|it| u64::from(!self.0.counting.totals.contains(it)) * counted[it])
    }

    /// Removes all that leads an indirect branch or a return to a copy.
    fn reset_tables(&mut self, data: Data) {
        self.0.logs.rewind(data);
        let routines = &self.0.routines;
        for (table, nowhere) in [
            (BranchTable::Jumps, routines.missed_jump),
            (BranchTable::Calls, routines.missed_call),
            (BranchTable::ReturnPoints, routines.any_return_point),
        ] {
            data.table(table).iter().for_each(|it| it.set(nowhere));
        }
    }
}
