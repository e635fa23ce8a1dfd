//! Adding copies to a cache, in the order in which the program runs them.
//!
//! A *path* goes on from block to block until the program has a choice. The next path takes up where
//! it ends, if the program goes that way. So the cache holds little that does not run, and the first
//! way through a function needs no jumps.

use super::contents::{Contents, Exit, Need};
use super::index::{BlockId, CopiedBlock, Passage};
use super::segment::Segment;
use super::source::Source;
use crate::command::rewriting::{Code, Copied, Ending, MAX_BLOCK_BYTES, ROOM};
use crate::translate::assembler::Site;
use crate::translate::fragment::Refusal;
use crate::translate::program::Trust;

/// A block with more instructions than this in its ancestors gets no parent.
const MAX_DEPTH: usize = 200;
/// The most blocks in one path.
pub(super) const MAX_BLOCKS: usize = 32;

/// A way to an address. `from` is the block that it leaves, if that has no counter.
#[derive(Clone, Copy)]
pub(super) struct Way {
    pub from: Option<BlockId>,
    pub to: u64,
}

pub(super) struct Path<'a, 'b, 'c> {
    pub code: Code<'a>,
    pub contents: &'a mut Contents,
    pub segment: &'a Segment,
    pub source: &'a mut Source<'b, 'c>,
}

impl Path<'_, '_, '_> {
    /// Returns the block that `way` leads to, which is new if `is_stale`. After an error, nothing has
    /// been added to the contents.
    pub fn write(&mut self, way: Way, is_stale: bool) -> Result<BlockId, Refusal> {
        // Past this, there is room for one more block, and for the entrance and the end of the path.
        let end = self.code.here() + (ROOM - 2 * MAX_BLOCK_BYTES) as u64;
        let (first, mut next) = self.step(way, is_stale)?;
        for blocks in 2.. {
            let Some(way) = next else { break };
            let has_room = blocks <= MAX_BLOCKS && self.code.here() <= end;
            next = match has_room.then(|| self.step(way, false)) {
                Some(Ok((_, next))) => next,
                // What cannot be copied is refused only if the program gets there.
                Some(Err(_)) | None => {
                    self.give_jump_a_place();
                    let site = self.code.jump_later();
                    self.leave(site, way);
                    None
                }
            };
        }
        Ok(first)
    }

    /// Returns the block that `way` leads to, and the way that the next code must stand for.
    fn step(&mut self, way: Way, is_stale: bool) -> Result<(BlockId, Option<Way>), Refusal> {
        let Contents {
            blocks,
            index,
            block,
            ..
        } = &mut *self.contents;
        let existing = blocks.get(&way.to).copied();
        if let Some(id) = existing.filter(|id| !is_stale && !index[*id].is_short_ending) {
            self.join(way, id);
            return Ok((id, None));
        }
        block.read(self.source, way.to)?;
        let before = (
            self.code.here(),
            index.instructions.len(),
            index.passages.len(),
        );
        let (id, copied) = self.copy(way).inspect_err(|_| {
            self.code.take_back_to(before.0);
            self.contents.index.instructions.truncate(before.1);
            self.contents.index.passages.truncate(before.2);
        })?;
        if existing.is_none() {
            self.contents.blocks.insert(way.to, id);
        }
        Ok((id, self.link(id, &copied)))
    }

    /// Ends the path in a block that has a copy.
    fn join(&mut self, way: Way, to: BlockId) {
        self.give_jump_a_place();
        if self.contents.must_count(way.from, to) {
            self.count(way, Some(to));
        }
        self.code.jump(self.contents.index[to].copy);
    }

    /// Call it before the way out of a path. A loop of nothing but jumps must still have an
    /// instruction at which the thread can take a signal.
    fn give_jump_a_place(&mut self) {
        let start = self.code.here() - self.segment.copies().start;
        let last = self.contents.index.instructions.last_mut();
        if let Some(jump) = last.filter(|it| u64::from(it.start) == start) {
            jump.length = 1;
        }
    }

    fn count(&mut self, way: Way, to: Option<BlockId>) {
        let passages = &mut self.contents.index.passages;
        let counter = self.segment.counter_address(passages.len());
        passages.push(Passage { from: way.from, to });
        self.segment
            .rewriter()
            .count(&mut self.code, self.source, counter, way.to);
    }

    fn copy(&mut self, way: Way) -> Result<(BlockId, Copied), Refusal> {
        let depth = way.from.map_or(0, |from| {
            let parent = &self.contents.index[from];
            usize::from(parent.depth) + parent.instructions.len()
        });
        // A checked copy may be replaced, and then runs less often than its parent goes there.
        let parent = way
            .from
            .filter(|_| self.contents.block.trust == Trust::Fixed && depth <= MAX_DEPTH);
        if parent != way.from {
            self.count(way, None);
        }
        let Contents { index, block, .. } = &mut *self.contents;
        let (copy, first) = (self.code.here(), index.instructions.len() as u32);
        let counter = self.segment.counter_address(index.passages.len());
        let copied = (self.segment.rewriter()).copy(
            &mut self.code,
            block,
            counter,
            &mut index.instructions,
        )?;
        let id = index.add(CopiedBlock {
            address: way.to,
            copy,
            parent,
            instructions: first..index.instructions.len() as u32,
            counted_from: copied.counted_from,
            ends_in_branch: block.ends_in_branch(),
            is_short_ending: block.is_short_ending(),
            depth: parent.map_or(0, |_| depth as u16),
            arrivals: 0,
            departures: 0,
        });
        let (from, to) = (Some(id), None);
        index
            .passages
            .extend(copied.counted_from.map(|_| Passage { from, to }));
        Ok((id, copied))
    }

    /// Gives the branches of a new copy somewhere to go. Returns the way that the next code must stand for.
    fn link(&mut self, id: BlockId, copied: &Copied) -> Option<Way> {
        let CopiedBlock { address, copy, .. } = self.contents.index[id];
        if let Some(site) = copied.stale {
            self.exit(site, Exit::To(address, Need::Replacement(copy)));
        }
        let from = copied.counted_from.is_none().then_some(id);
        let way = |to| Way { from, to };
        match copied.ending {
            Ending::Only(next) => return Some(way(next)),
            // A loop may run only once at first, but is still likely to repeat.
            Ending::Either { site, taken, next }
                if taken <= address && self.contents.blocks.contains_key(&taken) =>
            {
                self.code.invert(site);
                self.leave(site, way(next));
                return Some(way(taken));
            }
            Ending::Either { site, taken, next } => {
                let jump = self.code.jump_later();
                self.leave(site, way(taken));
                self.leave(jump, way(next));
                self.contents.has_open_end = true;
            }
            Ending::OnRcx { site, taken, next } => {
                self.leave(site, way(taken));
                return Some(way(next));
            }
            Ending::Call { site, callee, next } => {
                match self.contents.prologues.get(&callee) {
                    Some(prologue) => self.code.link(site, *prologue),
                    None => self.exit(site, Exit::To(callee, Need::Call(site))),
                }
                return Some(way(next));
            }
            Ending::Syscall { watched, next } => {
                self.exit(
                    watched,
                    Exit::Syscall(self.contents.index.instructions.len() - 1),
                );
                return Some(way(next));
            }
            Ending::Indirect => {}
        }
        None
    }

    /// Has the jump at `site` ask for its way when it is first taken.
    fn leave(&mut self, site: Site, Way { from, to }: Way) {
        self.exit(site, Exit::To(to, Need::Jump { site, from }));
    }

    fn exit(&mut self, site: Site, exit: Exit) {
        let number = self.contents.exits.len();
        self.contents.exits.push(exit);
        self.code
            .link(site, self.segment.prepare_stub(number, exit));
    }
}
