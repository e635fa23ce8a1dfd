//! The instructions that a cache has copies of: where each copy lies, and how often each has run.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ahash::AHashMap;

use crate::translate::block_runs::{self, CountedBlock};
use crate::translate::fragment::{CopySite, Fragment, Origin};

/// An instruction is known by its position in `origins` and `copies`.
#[derive(Default)]
pub(super) struct Index {
    fragments: Vec<Start>,
    blocks: Vec<CountedBlock>,
    origins: Vec<Origin>,
    /// In the order of their addresses.
    copies: Vec<CopySite>,
    counters: usize,
    /// For instructions in the middle of a block, how often the thread was taken away just before.
    interruptions: AHashMap<usize, u64>,
}

/// Where a fragment's part of each list starts.
#[derive(Clone, Copy)]
struct Start {
    block: usize,
    origin: usize,
    counter: usize,
}

impl Index {
    pub fn counters_in_use(&self) -> usize {
        self.counters
    }

    /// Returns the position of its first instruction.
    pub fn add(&mut self, fragment: &Fragment) -> usize {
        let start = self.end();
        self.fragments
            .extend((!fragment.origins.is_empty()).then_some(start));
        self.blocks.extend_from_slice(&fragment.counted_blocks);
        self.origins.extend_from_slice(&fragment.origins);
        self.copies.extend_from_slice(&fragment.copies);
        self.counters += fragment.weights.len();
        start.origin
    }

    pub fn get(&self, instruction: usize) -> (Origin, CopySite) {
        (self.origins[instruction], self.copies[instruction])
    }

    /// The instruction whose copy holds `address`.
    pub fn find(&self, address: u64) -> Option<usize> {
        let last = self
            .copies
            .partition_point(|copy| copy.start <= address)
            .checked_sub(1)?;
        (address < self.copies[last].end()).then_some(last)
    }

    /// Notes that the thread leaves its block before this instruction has run.
    ///
    /// The block counts as run, and the rest of it is taken off again when the counts are collected.
    pub fn interrupt(&mut self, instruction: usize, counters: &[AtomicU64]) {
        *self.interruptions.entry(instruction).or_default() += 1;
        let fragment = self
            .fragments
            .partition_point(|start| start.origin <= instruction)
            - 1;
        let start = self.fragments[fragment];
        let mut blocks = self.blocks[start.block..].iter();
        let block = blocks.find(|block| block.origins().contains(&(instruction - start.origin)));
        if let Some(counter) = block.and_then(CountedBlock::counter)
            && !self.copies[instruction].is_block_counted
        {
            counters[counter as usize].fetch_add(1, Relaxed);
        }
    }

    /// Tells `visit` the runs of each instruction, and sets the counters back to 0.
    pub fn collect(self, counters: &[AtomicU64], mut visit: impl FnMut(Origin, u64)) {
        let mut interruptions =
            Vec::from_iter(self.interruptions.iter().map(|(at, times)| (*at, *times)));
        interruptions.sort_unstable();
        let mut later = interruptions.as_slice();
        let ends = self.fragments.iter().copied().skip(1).chain([self.end()]);
        for (start, end) in self.fragments.iter().zip(ends) {
            let here;
            (here, later) = later.split_at(later.partition_point(|it| it.0 < end.origin));
            // How often the block was left at this instruction of the fragment, or before it.
            let left_by = |block: &CountedBlock, last: usize| {
                let range = start.origin + block.origins().start..=start.origin + last;
                here.iter()
                    .filter(|it| range.contains(&it.0))
                    .map(|it| it.1)
                    .sum::<u64>()
            };
            let blocks = &self.blocks[start.block..end.block];
            let counter = |index: u32| counters[index as usize].load(Relaxed);
            let abandoned = |block: &CountedBlock| left_by(block, block.origins().end - 1);
            for (block, runs) in block_runs::solve(blocks, counter, abandoned).filter(|it| it.1 > 0)
            {
                for at in block.origins() {
                    visit(
                        self.origins[start.origin + at],
                        runs.saturating_sub(left_by(block, at)),
                    );
                }
            }
            counters[start.counter..end.counter]
                .iter()
                .for_each(|it| it.store(0, Relaxed));
        }
    }

    fn end(&self) -> Start {
        Start {
            block: self.blocks.len(),
            origin: self.origins.len(),
            counter: self.counters,
        }
    }
}
