//! One thread's copies of the program's code. They change only while that thread is stopped, or waits
//! in its trap.

use std::mem;
use std::ops::Range;

use super::contents::{Contents, Exit, Need};
use super::index::BlockId;
use super::linking::Linker;
use super::path::MAX_BLOCKS;
use super::segment::Segment;
use super::slots::Slot;
use super::source::{Source, Surroundings, UsedPages};
use crate::command::executions::Executions;
use crate::command::rewriting::{Pairing, ROOM};
use crate::sys::trace::Tracee;
use crate::translate::fragment::Refusal;
use crate::translate::program::Trust;

/// A stop costs as much as a dozen paths. So if the next need would be one, this many are guessed.
const GUESSES: usize = 32;

pub(in crate::command) struct Cache {
    pub segment: Segment,
    /// The thread that runs in it. When that has ended, the cache is kept for the next.
    pub user: Option<Tracee>,
    /// Code that was copied has changed, so the thread must leave before it runs any more.
    pub is_stale: bool,
    pub(super) contents: Contents,
    used: UsedPages,
}

impl Cache {
    pub fn new(segment: Segment, user: Tracee) -> Self {
        Self {
            segment,
            user: Some(user),
            is_stale: false,
            contents: Contents::default(),
            used: UsedPages::default(),
        }
    }

    /// Call it when the contents or the protection of `range` have changed.
    pub fn notice_change(&mut self, range: &Range<u64>) {
        self.is_stale |= self.used.has(range, Trust::Fixed);
        if self.used.has(range, Trust::Checked) {
            self.segment.set(Slot::MappingsInDoubt, 1);
        }
    }

    /// Throws all copies away, and hands their counts over.
    pub fn empty(&mut self, executions: &mut Executions) {
        let (Contents { index, .. }, used) =
            (mem::take(&mut self.contents), mem::take(&mut self.used));
        index.collect(self.segment.counters(), |address, runs, is_branch| {
            executions.add(|| used.place_of(address), runs, is_branch);
        });
        self.is_stale = false;
    }

    /// Sees to it that `need` is met. Returns the copy in which the thread must then go on.
    pub fn provide(
        &mut self,
        address: u64,
        mut need: Need,
        surroundings: &mut Surroundings,
    ) -> Result<u64, Refusal> {
        let was_in_doubt = self.is_in_doubt();
        self.segment.set(Slot::MappingsInDoubt, 0);
        let has_lost_code = was_in_doubt && !self.used.are_all_code(surroundings.memory);
        if self.is_stale || has_lost_code || self.is_full() {
            self.empty(surroundings.executions);
            self.segment.forget_copies();
            need = Need::Start;
        } else if let (Need::Replacement(copy), true) = (need, was_in_doubt) {
            // It has not compared its source yet.
            return Ok(copy);
        }
        let id = self.enter(address, need, surroundings)?;
        Ok(self.contents.index[id].copy)
    }

    /// Meets the need of a thread that has asked without stopping. If that fails, it has the thread
    /// stop, and returns false.
    pub fn answer(&mut self, surroundings: &mut Surroundings) -> bool {
        // Only a stopped thread is known to be out of all copies, and to need none of them.
        let may_be_emptied = self.is_stale || self.is_in_doubt() || self.is_full();
        let exit = self.exit();
        self.contents.answer = match exit {
            Exit::To(address, need) if !may_be_emptied => {
                self.enter(address, need, surroundings).ok()
            }
            _ => None,
        };
        let copy = self.contents.answer.map(|id| self.contents.index[id].copy);
        self.segment.answer(copy);
        if copy.is_some() {
            self.depart(exit);
            self.read_ahead(surroundings);
        }
        copy.is_some()
    }

    /// Why the thread is in its trap.
    pub(super) fn exit(&self) -> Exit {
        let number = self.segment.get(Slot::Exit) as u32;
        let missed = |need| Exit::To(self.segment.get(Slot::MissedTarget), need);
        match self.contents.exits.get(number as usize) {
            Some(exit) => *exit,
            None if number == Pairing::MISSED_CALL => missed(Need::IndirectCall),
            None => missed(Need::IndirectJump),
        }
    }

    /// Counts that the thread has left its block by this exit.
    pub(super) fn depart(&mut self, exit: Exit) {
        if let Exit::To(_, Need::Jump { from: Some(id), .. }) = exit {
            self.contents.index[id].departures += 1;
        }
    }

    /// Meets the need, and counts that the thread arrives in the block that is returned.
    fn enter(
        &mut self,
        address: u64,
        need: Need,
        surroundings: &mut Surroundings,
    ) -> Result<BlockId, Refusal> {
        let code_bytes = self.contents.code_bytes;
        let first_exit = self.contents.exits.len() - usize::from(self.contents.has_open_end);
        let mut linker = Linker {
            contents: &mut self.contents,
            segment: &self.segment,
            source: &mut Source::new(surroundings, &mut self.used),
        };
        let id = linker.meet(need, address)?;
        if self.segment.get(Slot::IsHeard) == 0 && linker.contents.code_bytes != code_bytes {
            linker.guess(first_exit, GUESSES);
        }
        self.contents.index[id].arrivals += 1;
        Ok(id)
    }

    /// Decodes the block that the thread most likely asks for next, while it is on its way there.
    fn read_ahead(&mut self, surroundings: &mut Surroundings) {
        let contents = &mut self.contents;
        if contents.has_open_end
            && let Some(&Exit::To(next, _)) = contents.exits.last()
            && contents.block.trust == Trust::Fixed
            && !contents.blocks.contains_key(&next)
        {
            // The program may never go there.
            let _ = (contents.block).read(&mut Source::new(surroundings, &mut self.used), next);
        }
    }

    fn is_in_doubt(&self) -> bool {
        self.segment.get(Slot::MappingsInDoubt) != 0
    }

    /// Whether the next need might not fit. A block has at most two counters and three exits.
    fn is_full(&self) -> bool {
        const PATHS: usize = 1 + GUESSES;
        const BLOCKS: usize = PATHS * (MAX_BLOCKS + 1);
        let room = self.segment.copies();
        room.start + self.contents.code_bytes + (PATHS * ROOM) as u64 > room.end
            || self.contents.index.passages.len() + 2 * BLOCKS > self.segment.counters().len()
            || self.contents.exits.len() + 3 * BLOCKS > Segment::MAX_EXITS
    }
}
