//! Finding the blocks of a fragment.
//!
//! A visit to the dispatcher costs as much as translating a dozen blocks, so each visit also takes
//! blocks that may never run. Whatever cannot be translated is left out, and is refused only if the
//! program gets there.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;

use arrayvec::ArrayVec;

use super::boundaries::Boundaries;
use super::fragment::Refusal;
use super::instruction::{Flow, Instruction, Overwrites};
use super::limits::{MAX_BLOCKS, MAX_INSTRUCTIONS};
use super::program::{Program, Trust};
use super::reading::Reading;

/// No more blocks are decoded past this number. The rest of the room is for splitting them.
const DECODED_BLOCKS: usize = MAX_BLOCKS / 2;

/// Instructions that run one after another. Only the last may be a branch.
#[derive(Clone, Debug)]
pub(super) struct Block {
    pub start: u64,
    pub end: u64,
    instructions: Range<usize>,
}

pub(super) struct Graph {
    pub trust: Trust,
    pub entry: u64,
    /// If calls are traced, the function that holds all the blocks.
    pub function: Option<Range<u64>>,
    /// In the order of their addresses, so that what falls through in the program does so in the copy.
    pub blocks: ArrayVec<Block, MAX_BLOCKS>,
    instructions: ArrayVec<Instruction, MAX_INSTRUCTIONS>,
}

impl Graph {
    pub fn new(entry: u64, boundaries: Option<Boundaries>) -> Self {
        Self {
            trust: Trust::Fixed,
            entry,
            function: boundaries.map(|it| it.extent(it.function_at(entry))),
            blocks: ArrayVec::new(),
            instructions: ArrayVec::new(),
        }
    }

    pub fn discover(&mut self, program: &mut dyn Program) -> Result<(), Refusal> {
        let first = Reading::with_most_trust(self.entry, |reading| {
            self.trust = reading.trust;
            self.add_block(program, self.entry)
        });
        let mut queue = ArrayVec::<u64, { 2 * DECODED_BLOCKS }>::new();
        queue.extend(first?.into_iter().flatten());
        let mut taken = 0;
        while let Some(&address) = queue.get(taken) {
            taken += 1;
            let is_known = self.block_at(address).is_some() || program.copy_of(address).is_some();
            if !is_known
                && !self.is_foreign(address)
                && !self.split_at(address)
                && self.blocks.len() < DECODED_BLOCKS
            {
                queue.extend(
                    self.add_block(program, address)
                        .into_iter()
                        .flatten()
                        .flatten(),
                );
            }
        }
        Ok(())
    }

    /// Whether going there must be traced.
    pub fn is_foreign(&self, address: u64) -> bool {
        let function = self.function.as_ref();
        function.is_some_and(|function| address != self.entry && !function.contains(&address))
    }

    pub fn instructions(&self, block: &Block) -> &[Instruction] {
        &self.instructions[block.instructions.clone()]
    }

    pub fn flow(&self, block: &Block) -> Flow {
        self.instructions(block)
            .last()
            .map_or(Flow::Next, |last| last.flow)
    }

    pub fn block_at(&self, address: u64) -> Option<usize> {
        self.blocks
            .binary_search_by_key(&address, |block| block.start)
            .ok()
    }

    /// Where the block may go on, as far as its code says. That includes the return from a call.
    pub fn successors(&self, block: &Block) -> [Option<u64>; 2] {
        let linked_target = self
            .instructions(block)
            .last()
            .and_then(|last| last.linked_target);
        match self.flow(block) {
            Flow::Next | Flow::Syscall => [Some(block.end), None],
            Flow::IndirectCall => [Some(block.end), linked_target],
            Flow::Jump(target) => [Some(target), None],
            Flow::JumpIf { target, .. } | Flow::JumpOnRcx(target) | Flow::Call(target) => {
                [Some(block.end), Some(target)]
            }
            Flow::IndirectJump | Flow::Return { .. } => [linked_target, None],
        }
    }

    /// Returns the new block's successors.
    fn add_block(
        &mut self,
        program: &mut dyn Program,
        start: u64,
    ) -> Result<[Option<u64>; 2], Refusal> {
        let position = self.blocks.partition_point(|block| block.start < start);
        let next_block = self.blocks.get(position).map(|block| block.start);
        let first = self.instructions.len();
        let mut end = start;
        if self.instructions.is_full() {
            return Ok([None, None]);
        }
        let reading = self.reading();
        let walked = reading.walk(program, start, |instruction| {
            self.instructions.push(*instruction);
            end = instruction.end();
            let is_last = reading.ends_block(instruction)
                || self.instructions.is_full()
                || Some(end) == next_block
                || self.is_foreign(end);
            if is_last { Break(()) } else { Continue(()) }
        });
        if end == start {
            walked?;
        }
        let block = Block {
            start,
            end,
            instructions: first..self.instructions.len(),
        };
        if self.trust == Trust::Fixed && self.function.is_none() {
            self.look_past_branch(program, &block);
        }
        let successors = self.successors(&block);
        self.blocks.insert(position, block);
        Ok(successors)
    }

    /// Lets the block's last instruction clobber the flags, if the function that it goes to does.
    ///
    /// Rust calls other crates through the loader's table. With the flags free, comparing the slot
    /// costs much less than a look-up.
    fn look_past_branch(&mut self, program: &mut dyn Program, block: &Block) {
        let reading = self.reading();
        let instructions = &mut self.instructions[block.instructions.clone()];
        reading.look_into_callee(program, instructions);
        if let Some(last) = instructions.last_mut()
            && let Some(target) = last
                .branch_slot()
                .and_then(|slot| program.linked_function(slot))
            && reading.overwrites_flags(program, target)
        {
            (last.overwrites, last.linked_target) = (Overwrites::Flags, Some(target));
        }
    }

    /// Starts a block at `address`, if that is an instruction in the middle of one.
    fn split_at(&mut self, address: u64) -> bool {
        let position = self.blocks.partition_point(|block| block.start < address);
        let has_room = !self.blocks.is_full();
        let Some(head) = self.blocks[..position].last_mut().filter(|_| has_room) else {
            return false;
        };
        let is_there = |at: &usize| self.instructions[*at].address == address;
        let Some(middle) = head.instructions.clone().find(is_there) else {
            return false;
        };
        let tail = Block {
            start: address,
            end: head.end,
            instructions: middle..head.instructions.end,
        };
        (head.end, head.instructions.end) = (address, middle);
        self.blocks.insert(position, tail);
        true
    }

    fn reading(&self) -> Reading {
        Reading {
            trust: self.trust,
            entry: self.entry,
        }
    }
}
