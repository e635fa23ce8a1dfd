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

use std::num::NonZeroU32;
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
pub(crate) struct BlockId(NonZeroU32);

impl BlockId {
    fn at(position: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(position as u32))
    }

    fn position(self) -> usize {
        self.0.get() as usize - 1
    }
}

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
}

/// How often the host has taken the thread out of a block before that had counted itself, and otherwise.
#[derive(Default)]
struct Departures {
    early: u64,
    counted: u64,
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
    /// Both go by a block's position. The runs are those that were last worked out.
    departures: AddressMap<Departures, A, 1>,
    runs: Vec<u64, A>,
}

impl<A: Allocator + Default> Default for Index<A> {
    fn default() -> Self {
        Self {
            blocks: Vec::new_in(A::default()),
            instructions: Vec::new_in(A::default()),
            edges: Vec::new_in(A::default()),
            interruptions: AddressMap::default(),
            departures: AddressMap::default(),
            runs: Vec::new_in(A::default()),
        }
    }
}

impl<A: Allocator> Index<A> {
    /// Sees to it that this much can be added with no allocation.
    pub fn reserve(&mut self, blocks: usize, instructions: usize, edges: usize) -> bool {
        self.blocks.try_reserve(blocks).is_ok()
            && self.instructions.try_reserve(instructions).is_ok()
            && self.edges.try_reserve(edges).is_ok()
            && (self
                .runs
                .try_reserve(self.blocks.len() + blocks - self.runs.len()))
            .is_ok()
    }

    pub fn clear(&mut self) {
        self.blocks.clear();
        self.instructions.clear();
        self.edges.clear();
        self.departures.clear();
        self.runs.clear();
        self.interruptions.clear();
    }

    pub fn add(&mut self, block: CopiedBlock) -> BlockId {
        self.blocks.push(block);
        BlockId::at(self.blocks.len() - 1)
    }

    /// The id that the next block gets.
    pub fn next_id(&self) -> BlockId {
        BlockId::at(self.blocks.len())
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

    /// Notes that the thread leaves at the end of a block. Returns what that adds to the totals, or `None`
    /// if there is no memory for the note.
    pub fn depart(&mut self, id: BlockId) -> Option<BlockWeights> {
        self.departures_from(id)?.counted += 1;
        Some(self[id].pending_after)
    }

    fn departures_from(&mut self, id: BlockId) -> Option<&mut Departures> {
        self.departures.try_reserve(1).ok()?;
        Some(self.departures.entry(id.position() as u64).or_default())
    }

    /// Notes that the thread leaves its block before this instruction has run, and returns the same.
    ///
    /// The block counts as run, and the rest of it is taken off again.
    pub fn interrupt(&mut self, instruction: InstructionId) -> Option<BlockWeights> {
        self.interruptions.try_reserve(1).ok()?;
        *self.interruptions.entry(instruction.0.into()).or_default() += 1;
        let id = self.block_of(instruction);
        let Range { start, end } = self[id].instructions;
        if self[id]
            .counted_from
            .is_some_and(|at| instruction.0 - start < at.into())
        {
            self.departures_from(id)?.early += 1;
            return Some(self[id].pending + self.weights(start..instruction.0));
        }
        Some(self.depart(id)? - self.weights(instruction.0..end))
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
        self.departures.clear();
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
        for (position, (block, runs)) in self.blocks.iter().zip(&self.runs).enumerate() {
            let (mut address, mut runs) = (block.address, runs.cast_signed().max(0) as u64);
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
        let counters = self.counters(data);
        let Self { blocks, runs, .. } = self;
        runs.clear();
        runs.resize(blocks.len(), 0);
        let parent_of = |id: Option<BlockId>| blocks[id?.position()].parent;
        for (block, departures) in &self.departures {
            runs[*block as usize] = departures.counted;
        }
        for (edge, counter) in self.edges.iter().zip(counters) {
            add(runs, edge.from, counter.get());
            // These runs of the target are not its parent's.
            add(runs, parent_of(edge.to), counter.get().wrapping_neg());
        }
        for (at, block) in blocks.iter().enumerate().rev() {
            if block.counted_from.is_some() {
                let early = self.departures.get(&(at as u64)).map_or(0, |it| it.early);
                let count = counters[block.counter as usize].get();
                let left_otherwise = std::mem::replace(&mut runs[at], count.wrapping_add(early));
                // Those runs were taken for arrivals at the block that it rejoins.
                add(runs, parent_of(block.rejoins), left_otherwise);
            }
            let own = runs[at];
            add(runs, block.parent, own);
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
        BlockId::at(self.blocks.partition_point(ends_before))
    }
}

impl<A: Allocator> std::ops::Index<BlockId> for Index<A> {
    type Output = CopiedBlock;

    fn index(&self, id: BlockId) -> &CopiedBlock {
        &self.blocks[id.position()]
    }
}

fn add(runs: &mut [u64], block: Option<BlockId>, more: u64) {
    if let Some(id) = block {
        runs[id.position()] = runs[id.position()].wrapping_add(more);
    }
}
