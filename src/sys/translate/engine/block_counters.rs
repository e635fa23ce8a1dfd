//! The counters of a cache's blocks, and the instructions that each stands for.

use super::context::Word;
use super::executions::Executions;
use super::mapped::MappedVec;
use crate::sys::Errno;
use crate::translate::block_runs::{self, CountedBlock};
use crate::translate::fragment::{Fragment, Origin};

pub(super) struct BlockCounters {
    counters: &'static [Word],
    blocks: MappedVec<CountedBlock>,
    origins: MappedVec<Origin>,
    /// Where each fragment's part of the three lists ends.
    ends: MappedVec<Position>,
}

#[derive(Clone, Copy, Default)]
struct Position {
    counter: usize,
    block: usize,
    origin: usize,
}

impl BlockCounters {
    pub fn new(counters: &'static [Word]) -> Self {
        Self {
            counters,
            blocks: MappedVec::default(),
            origins: MappedVec::default(),
            ends: MappedVec::default(),
        }
    }

    fn in_use(&self) -> usize {
        self.ends.last().map_or(0, |end| end.counter)
    }

    pub fn add(&mut self, fragment: &Fragment) -> Result<(), Errno> {
        self.blocks.extend(&fragment.counted_blocks)?;
        self.origins.extend(&fragment.origins)?;
        self.ends.push(Position {
            counter: self.in_use() + fragment.counters as usize,
            block: self.blocks.len(),
            origin: self.origins.len(),
        })
    }

    pub fn zero(&mut self) {
        let in_use = &self.counters[..self.in_use()];
        in_use.iter().for_each(|counter| counter.set(0));
    }

    /// Frees all the counters.
    pub fn clear(&mut self) {
        self.zero();
        self.blocks.clear();
        self.origins.clear();
        self.ends.clear();
    }

    pub fn add_to(&self, executions: &mut Executions) -> Result<(), Errno> {
        let mut next = Position::default();
        for &end in self.ends.iter() {
            let start = std::mem::replace(&mut next, end);
            let counters = &self.counters[start.counter..end.counter];
            if counters.iter().all(|counter| counter.get() == 0) {
                continue;
            }
            let blocks = &self.blocks[start.block..end.block];
            let counter = |index: u32| self.counters[index as usize].get();
            for (block, runs) in block_runs::solve(blocks, counter).filter(|it| it.1 > 0) {
                for origin in &self.origins[start.origin..][block.origins()] {
                    let branches = if origin.is_branch { runs } else { 0 };
                    executions.add_at(origin.address, [runs, branches])?;
                }
            }
        }
        Ok(())
    }
}
