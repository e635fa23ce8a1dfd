//! The counters of a cache's blocks, and the instructions that each stands for.

use super::executions::Executions;
use crate::sys::os::Errno;
use crate::sys::translate::engine::context::{Context, Word, sum};
use crate::sys::translate::engine::memory::mapped::MappedVec;
use crate::translate::block_runs::{self, CountedBlock};
use crate::translate::fragment::{Fragment, Origin};

pub(crate) struct BlockCounters {
    context: &'static Context,
    counters: &'static [Word],
    /// One for each counter in use.
    weights: MappedVec<[i32; 2]>,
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
    pub fn new(context: &'static Context, counters: &'static [Word]) -> Self {
        Self {
            context,
            counters,
            weights: MappedVec::default(),
            blocks: MappedVec::default(),
            origins: MappedVec::default(),
            ends: MappedVec::default(),
        }
    }

    /// The context's instructions and branches, with those that only the counters have.
    pub fn totals(&self) -> [u64; 2] {
        sum(self.context.totals(), self.weighted())
    }

    fn weighted(&self) -> [u64; 2] {
        let product = |(weight, counter): (&[i32; 2], &Word)| {
            let count = counter.get();
            weight.map(|it| i64::from(it).cast_unsigned().wrapping_mul(count))
        };
        (self.weights.iter().zip(self.counters).map(product)).fold([0; 2], sum)
    }

    pub fn add(&mut self, fragment: &Fragment) -> Result<(), Errno> {
        self.weights.extend(&fragment.weights)?;
        self.blocks.extend(&fragment.counted_blocks)?;
        self.origins.extend(&fragment.origins)?;
        self.ends.push(Position {
            counter: self.weights.len(),
            block: self.blocks.len(),
            origin: self.origins.len(),
        })
    }

    /// The totals stay as they are. The translator's thread must not be running in its cache.
    pub fn zero(&mut self) {
        let firsts = [
            &self.context.instruction_totals[0],
            &self.context.branch_totals[0],
        ];
        for (total, weighted) in firsts.into_iter().zip(self.weighted()) {
            total.set(total.get().wrapping_add(weighted));
        }
        let in_use = &self.counters[..self.weights.len()];
        in_use.iter().for_each(|counter| counter.set(0));
    }

    /// Frees all the counters.
    pub fn clear(&mut self) {
        self.zero();
        self.weights.clear();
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
