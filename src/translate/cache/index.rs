//! The blocks that a cache has copies of: where each instruction lies, and how often each has run.
//!
//! Most blocks count nothing. The first edge to a block makes that a *child* of the block that the edge
//! leaves, and is free. Every other edge is counted. A block *counts itself* if it may leave by no edge at
//! all, or if it *rejoins* older code: that makes the edge to the older code free too, as a loop needs.
//!
//! For totals, a child has a *pending* amount: its ancestors have run, and are not in the totals yet.
//! A counted edge adds what is pending at its start, less what is pending at its end.
//!
//! For counts by address, each counted edge has a counter. A block runs as often as control leaves it,
//! so the runs of a child, less its counted arrivals, tell how often its parent left that way. A child
//! is younger than its parent, so one pass from the last block to the first finds all the runs.

use std::ops::Range;

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;

use crate::translate::address_map::AddressMap;
use crate::translate::arch::CopiedInstruction;
use crate::translate::host::Trust;
use crate::translate::layout::{Data, Word};
use crate::translate::weights::{BlockWeights, Weights, Work};

/// The position of a block among all copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BlockId(u32);

/// The position of an instruction among all copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InstructionId(pub(super) u32);

pub(super) struct CopiedBlock {
    pub address: u64,
    pub copy: u64,
    pub parent: Option<BlockId>,
    pub instructions: Range<u32>,
    /// The first instruction that comes after its additions, if it counts itself.
    pub counted_from: Option<u8>,
    /// Its counter, if it counts itself and there are counters.
    pub counter: u32,
    pub rejoins: Option<BlockId>,
    pub is_short_ending: bool,
    pub trust: Trust,
    /// What is pending at its start. A thread that is killed in it may lack as much.
    pub pending: BlockWeights,
    pub pending_after: BlockWeights,
    /// How often the host has taken the thread out of it before it had counted itself, and otherwise.
    pub early_departures: u64,
    pub departures: u64,
    /// Room for working out its runs.
    pub runs: u64,
}

/// What a counter counts. An end is `None` where nothing is pending, and so is the start of the edge
/// that a block counts itself for.
#[derive(Clone, Copy)]
pub(super) struct CountedEdge {
    pub from: Option<BlockId>,
    pub to: Option<BlockId>,
    /// What one count stands for.
    pub amount: BlockWeights,
}

pub(super) struct Index<A: Allocator> {
    /// Both are in the order of their copies' addresses.
    blocks: Vec<CopiedBlock, A>,
    pub instructions: Vec<CopiedInstruction, A>,
    /// One for each counter in use.
    pub edges: Vec<CountedEdge, A>,
    /// For an instruction, how often the thread was taken away just before it.
    interruptions: AddressMap<u64, A>,
}

impl<A: Allocator + Default> Default for Index<A> {
    fn default() -> Self {
        Self {
            blocks: Vec::new_in(A::default()),
            instructions: Vec::new_in(A::default()),
            edges: Vec::new_in(A::default()),
            interruptions: AddressMap::default(),
        }
    }
}

impl<A: Allocator> Index<A> {
    /// Sees to it that this much can be added with no allocation.
    pub fn reserve(&mut self, blocks: usize, instructions: usize, edges: usize) -> bool {
        self.blocks.try_reserve(blocks).is_ok()
            && self.instructions.try_reserve(instructions).is_ok()
            && self.edges.try_reserve(edges).is_ok()
    }

    pub fn clear(&mut self) {
        self.blocks.clear();
        self.instructions.clear();
        self.edges.clear();
        self.interruptions.clear();
    }

    pub fn add(&mut self, block: CopiedBlock) -> BlockId {
        self.blocks.push(block);
        BlockId(self.blocks.len() as u32 - 1)
    }

    /// The id that the next block gets.
    pub fn next_id(&self) -> BlockId {
        BlockId(self.blocks.len() as u32)
    }

    /// The last instruction whose copy starts at or before this distance from the start of all copies.
    pub fn instruction_at(&self, offset: u64) -> Option<InstructionId> {
        let after = (self.instructions).partition_point(|it| u64::from(it.start) <= offset);
        Some(InstructionId(after.checked_sub(1)? as u32))
    }

    pub fn address_of(&self, instruction: InstructionId) -> u64 {
        let block = &self[self.block_of(instruction)];
        let before = self.slice(block.instructions.start..instruction.0);
        block.address + (before.iter().map(|it| u64::from(it.original_length))).sum::<u64>()
    }

    /// Notes that the thread leaves at the end of a block. Returns what that adds to the totals.
    pub fn depart(&mut self, id: BlockId) -> BlockWeights {
        self[id].departures += 1;
        self[id].pending_after
    }

    /// Notes that the thread leaves its block before this instruction has run. Returns what that adds
    /// to the totals, or `None` if there is no memory for the note.
    ///
    /// The block counts as run, and the rest of it is taken off again.
    pub fn interrupt(&mut self, instruction: InstructionId) -> Option<BlockWeights> {
        self.interruptions.try_reserve(1).ok()?;
        *self.interruptions.entry(instruction.0.into()).or_default() += 1;
        let id = self.block_of(instruction);
        let Range { start, end } = self[id].instructions;
        let block = &mut self[id];
        if block
            .counted_from
            .is_some_and(|at| instruction.0 - start < at.into())
        {
            block.early_departures += 1;
            return Some(block.pending + self.weights(start..instruction.0));
        }
        Some(self.depart(id) - self.weights(instruction.0..end))
    }

    /// What the counters stand for.
    pub fn counted(&self, data: Data) -> Weights {
        let counts = self.edges.iter().zip(self.counters(data));
        counts
            .map(|(edge, counter)| Weights::from(edge.amount) * counter.get())
            .sum()
    }

    /// Counts from 0 again.
    pub fn zero(&mut self, data: Data) {
        self.counters(data)
            .iter()
            .for_each(|counter| counter.set(0));
        self.blocks
            .iter_mut()
            .for_each(|block| (block.early_departures, block.departures) = (0, 0));
        self.interruptions.clear();
    }

    /// Tells `visit` the address, the work and the runs of each instruction that `solve` found to have run.
    pub fn visit_runs(&self, mut visit: impl FnMut(u64, Work, u64)) {
        let visit_if_run = |_, address, class, runs| {
            if runs > 0 {
                visit(address, class, runs);
            }
        };
        self.visit_blocks(|_, runs| runs > 0, visit_if_run);
    }

    /// The same, with their positions, for the instructions of each block whose position and runs
    /// `is_wanted` accepts.
    pub fn visit_blocks(
        &self,
        mut is_wanted: impl FnMut(usize, u64) -> bool,
        mut visit: impl FnMut(usize, u64, Work, u64),
    ) {
        for (position, block) in self.blocks.iter().enumerate() {
            let (mut address, mut runs) = (block.address, block.runs.cast_signed().max(0) as u64);
            if !is_wanted(position, runs) {
                continue;
            }
            for at in block.instructions.clone() {
                runs =
                    runs.saturating_sub(self.interruptions.get(&u64::from(at)).map_or(0, |it| *it));
                let instruction = self.instructions[at as usize];
                visit(
                    at as usize,
                    address,
                    Work::Instruction(instruction.operation),
                    runs,
                );
                address += u64::from(instruction.original_length);
            }
        }
    }

    /// Works out each block's runs. A command can write to its counters, so any value must be harmless.
    pub fn solve(&mut self, data: Data) {
        self.blocks
            .iter_mut()
            .for_each(|it| it.runs = it.departures);
        let counters = self.counters(data);
        let add = |block: &mut CopiedBlock, more| block.runs = block.runs.wrapping_add(more);
        for (edge, counter) in self.edges.iter().zip(counters) {
            let count = counter.get();
            if let Some(from) = edge.from {
                add(&mut self.blocks[from.0 as usize], count);
            }
            // These runs of the target are not its parent's.
            if let Some(parent) = edge.to.and_then(|to| self.blocks[to.0 as usize].parent) {
                add(&mut self.blocks[parent.0 as usize], count.wrapping_neg());
            }
        }
        for at in (0..self.blocks.len()).rev() {
            let block = &mut self.blocks[at];
            if block.counted_from.is_some() {
                let count = counters[block.counter as usize].get();
                let left_otherwise =
                    std::mem::replace(&mut block.runs, count.wrapping_add(block.early_departures));
                // Those runs were taken for arrivals at the block that it rejoins.
                if let Some(parent) = block.rejoins.and_then(|it| self[it].parent) {
                    add(&mut self[parent], left_otherwise);
                }
            }
            let CopiedBlock { parent, runs, .. } = self.blocks[at];
            if let Some(parent) = parent {
                add(&mut self[parent], runs);
            }
        }
    }

    fn counters<'a>(&self, data: Data<'a>) -> &'a [Word] {
        data.words_at(data.layout.counter(0), self.edges.len())
    }

    fn weights(&self, instructions: Range<u32>) -> BlockWeights {
        BlockWeights::of(self.slice(instructions).iter().map(|it| it.operation))
    }

    fn slice(&self, range: Range<u32>) -> &[CopiedInstruction] {
        &self.instructions[range.start as usize..range.end as usize]
    }

    fn block_of(&self, instruction: InstructionId) -> BlockId {
        let ends_before = |it: &CopiedBlock| it.instructions.end <= instruction.0;
        BlockId(self.blocks.partition_point(ends_before) as u32)
    }
}

impl<A: Allocator> std::ops::Index<BlockId> for Index<A> {
    type Output = CopiedBlock;

    fn index(&self, id: BlockId) -> &CopiedBlock {
        &self.blocks[id.0 as usize]
    }
}

impl<A: Allocator> std::ops::IndexMut<BlockId> for Index<A> {
    fn index_mut(&mut self, id: BlockId) -> &mut CopiedBlock {
        &mut self.blocks[id.0 as usize]
    }
}
