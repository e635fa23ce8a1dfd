//! The blocks that a cache has copies of: where each instruction lies, and how often each has run.
//!
//! Most blocks have no counter. A block runs as often as control leaves it, and the first way to a
//! block makes that a *child* of the block that it leaves. Any later way has a counter. So the runs of a
//! child, less those counted arrivals, tell how often its parent left that way. A child is younger than
//! its parent, so one pass from the last block to the first finds all the runs.

use std::ops::Range;

use ahash::AHashMap;

use crate::command::rewriting::CopiedInstruction;
use crate::sys::trace::SharedWord;

/// The position of a block among all copies.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::command) struct BlockId(u32);

pub(super) struct CopiedBlock {
    pub address: u64,
    pub copy: u64,
    pub parent: Option<BlockId>,
    pub instructions: Range<u32>,
    /// The first instruction that comes after the addition to its counter, if it has one.
    pub counted_from: Option<u8>,
    pub ends_in_branch: bool,
    pub is_short_ending: bool,
    /// The instructions of its ancestors. A thread that is killed in it may lack as many.
    pub depth: u16,
    /// How often control has come other than from the parent, and has left other than for a child.
    /// Until the counts are collected, these hold only what the supervisor has seen itself.
    pub arrivals: u64,
    pub departures: u64,
}

/// The way that a counter counts.
#[derive(Clone, Copy)]
pub(super) struct Passage {
    pub from: Option<BlockId>,
    pub to: Option<BlockId>,
}

#[derive(Default)]
pub(super) struct Index {
    /// Both are in the order of their copies' addresses.
    blocks: Vec<CopiedBlock>,
    pub instructions: Vec<CopiedInstruction>,
    /// One for each counter in use.
    pub passages: Vec<Passage>,
    /// For an instruction, how often the thread was taken away just before it.
    interruptions: AHashMap<usize, u64>,
}

impl Index {
    pub fn add(&mut self, block: CopiedBlock) -> BlockId {
        self.blocks.push(block);
        BlockId(self.blocks.len() as u32 - 1)
    }

    /// The instruction whose copy holds this distance from the start of all copies.
    pub fn find(&self, offset: u64) -> Option<usize> {
        let after = self
            .instructions
            .partition_point(|it| u64::from(it.start) <= offset);
        let last = self.instructions[..after].last()?;
        (offset < u64::from(last.start) + u64::from(last.length)).then_some(after - 1)
    }

    pub fn address_of(&self, instruction: usize) -> u64 {
        let block = &self[self.block_of(instruction)];
        let before = &self.instructions[block.instructions.start as usize..instruction];
        block.address
            + before
                .iter()
                .map(|it| u64::from(it.original_length))
                .sum::<u64>()
    }

    /// Notes that the thread leaves its block before this instruction has run.
    ///
    /// The block counts as run, and the rest of it is taken off again when the counts are collected.
    pub fn interrupt(&mut self, instruction: usize) {
        *self.interruptions.entry(instruction).or_default() += 1;
        let id = self.block_of(instruction);
        let block = &mut self[id];
        let position = instruction - block.instructions.start as usize;
        if block
            .counted_from
            .is_none_or(|first| position < first.into())
        {
            block.departures += 1;
        }
    }

    /// Tells `visit` each instruction's address, its runs and whether it is a branch, and sets the
    /// counters back to 0. The runs are exact if the thread is in no block, or in a system call.
    pub fn collect(mut self, counters: &[SharedWord], mut visit: impl FnMut(u64, u64, bool)) {
        // The command can write to its counters, so any value must be harmless.
        let add = |sum: &mut u64, more| *sum = sum.wrapping_add(more);
        for (passage, counter) in std::mem::take(&mut self.passages).iter().zip(counters) {
            let count = counter.get();
            counter.set(0);
            if let Some(from) = passage.from {
                add(&mut self[from].departures, count);
            }
            if let Some(to) = passage.to {
                add(&mut self[to].arrivals, count);
            }
        }
        let mut interruptions = Vec::from_iter(self.interruptions.drain());
        interruptions.sort_unstable();
        while let Some(block) = self.blocks.pop() {
            if let Some(parent) = block.parent {
                add(
                    &mut self[parent].departures,
                    block.departures.wrapping_sub(block.arrivals),
                );
            }
            let positions = block.instructions.start as usize..block.instructions.end as usize;
            let first_here = interruptions.iter().rposition(|it| it.0 < positions.start);
            let mut here = interruptions
                .drain(first_here.map_or(0, |it| it + 1)..)
                .peekable();
            let mut runs = block.departures.cast_signed().max(0).cast_unsigned();
            let mut address = block.address;
            for at in positions.clone() {
                runs = runs.saturating_sub(here.next_if(|it| it.0 == at).map_or(0, |it| it.1));
                if runs == 0 {
                    break;
                }
                visit(
                    address,
                    runs,
                    block.ends_in_branch && at + 1 == positions.end,
                );
                address += u64::from(self.instructions[at].original_length);
            }
        }
    }

    fn block_of(&self, instruction: usize) -> BlockId {
        let ends_before = |it: &CopiedBlock| it.instructions.end as usize <= instruction;
        BlockId(self.blocks.partition_point(ends_before) as u32)
    }
}

impl std::ops::Index<BlockId> for Index {
    type Output = CopiedBlock;

    fn index(&self, id: BlockId) -> &CopiedBlock {
        &self.blocks[id.0 as usize]
    }
}

impl std::ops::IndexMut<BlockId> for Index {
    fn index_mut(&mut self, id: BlockId) -> &mut CopiedBlock {
        &mut self.blocks[id.0 as usize]
    }
}
