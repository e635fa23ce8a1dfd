//! One thread's copies of the program's code. They change only while that thread is stopped.

use std::mem;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use ahash::{AHashMap, AHashSet};

use super::index::Index;
use super::segment::{Segment, Slot};
use super::source::{Source, Surroundings, UsedPages};
use crate::command::executions::Executions;
use crate::translate::assembler::{displacement, redirection};
use crate::translate::fragment::{Counting, Detail, Exit, Expansion, Fragment, Job, Need, Refusal};
use crate::translate::limits::{FRAGMENT_ALIGNMENT, MAX_CODE_BYTES, MAX_COUNTERS};
use crate::translate::program::Trust;
use crate::translate::translate;

/// What a thread that takes an exit was about to do.
#[derive(Clone, Copy)]
pub(super) enum Departure {
    To(u64, Need),
    /// The system call at this position of the index.
    Syscall(usize),
}

pub(in crate::command) struct Cache {
    pub segment: Segment,
    /// Code that was copied has changed, so the thread must leave before it runs any more.
    pub is_stale: bool,
    pub(super) contents: Contents,
}

#[derive(Default)]
pub(super) struct Contents {
    code_bytes: u64,
    /// The first copy of each block. When it has gone stale, it leads to the latest.
    entries: AHashMap<u64, u64>,
    landings: AHashSet<u64>,
    pub departures: Vec<Departure>,
    /// The direct branches that wait for a copy of their target. Each would cost a stop.
    unlinked: AHashMap<u64, Vec<u64>>,
    used: UsedPages,
    pub index: Index,
}

impl Cache {
    pub fn new(segment: Segment) -> Self {
        Self {
            segment,
            is_stale: false,
            contents: Contents::default(),
        }
    }

    /// Call it when the contents or the protection of `range` have changed.
    pub fn notice_change(&mut self, range: &Range<u64>) {
        self.is_stale |= self.contents.used.has(range, Trust::Fixed);
        if self.contents.used.has(range, Trust::Checked) {
            self.segment.set(Slot::MappingsInDoubt, 1);
        }
    }

    /// Throws all copies away, and hands their counts over.
    pub fn empty(&mut self, executions: &mut Executions) {
        let Contents {
            landings,
            used,
            index,
            ..
        } = mem::take(&mut self.contents);
        for address in landings {
            self.segment
                .table_entry(address)
                .store(self.segment.routines.missed, Relaxed);
        }
        index.collect(self.segment.counters(), |origin, runs| {
            executions.add(|| used.place_of(origin.address), runs, origin.is_branch);
        });
        self.is_stale = false;
    }

    /// Finds or makes the copy of the block at `address`, and sees to it that `need` is met.
    pub fn provide(
        &mut self,
        address: u64,
        mut need: Need,
        surroundings: &mut Surroundings,
    ) -> Result<u64, Refusal> {
        let was_in_doubt = self.segment.get(Slot::MappingsInDoubt) != 0;
        self.segment.set(Slot::MappingsInDoubt, 0);
        let has_lost_code = was_in_doubt && !self.contents.used.are_all_code(surroundings.memory);
        if self.is_stale || has_lost_code || self.is_full() {
            self.empty(surroundings.executions);
            need = Need::Start;
        }
        match (need, self.contents.entries.get(&address)) {
            (Need::Start, Some(&copy)) => return Ok(copy),
            // It has not compared its source yet.
            (Need::Replacement(copy), _) if was_in_doubt => return Ok(copy),
            _ => {}
        }

        let Self {
            segment, contents, ..
        } = self;
        let job = Job {
            address,
            arrival: need.arrival(),
            counting: Counting {
                branches: true,
                detail: Detail::Addresses,
            },
            origin: segment.fragments().start + contents.code_bytes,
            first_exit: contents.departures.len() as u32,
            first_counter: contents.index.counters_in_use() as u32,
            layout: &segment.layout,
            routines: &segment.routines,
        };
        let mut source = Source {
            surroundings,
            segment,
            used: &mut contents.used,
            entries: &contents.entries,
            landings: &contents.landings,
            last_page: None,
        };
        let mut fragment = Fragment::default();
        let copy = translate(&job, &mut source, &mut fragment)?;
        segment.write_code(job.origin, &fragment.code);
        match need {
            Need::Start | Need::Landing => {}
            Need::Link(site) => segment.write_code(site, &displacement(site, copy)),
            // Later copies lead to the first, so that no chain grows as the code keeps changing.
            Need::Replacement(stale) => {
                let first = contents.entries.get(&address).copied().unwrap_or(stale);
                segment.write_code(stale, &redirection(stale, first));
                segment.write_code(first, &redirection(first, copy));
            }
        }
        contents.add(&fragment, segment);
        Ok(copy)
    }

    fn is_full(&self) -> bool {
        let room = self.segment.fragments();
        room.start + self.contents.code_bytes + MAX_CODE_BYTES as u64 > room.end
            || self.contents.index.counters_in_use() + MAX_COUNTERS > self.segment.counters().len()
    }
}

impl Contents {
    fn add(&mut self, fragment: &Fragment, segment: &Segment) {
        self.code_bytes += (fragment.code.len() as u64).next_multiple_of(FRAGMENT_ALIGNMENT);
        let first = self.index.add(fragment);
        let is_syscall =
            |at: &usize| matches!(fragment.copies[*at].expansion, Expansion::Syscall { .. });
        let mut syscalls = (0..fragment.copies.len()).filter(is_syscall);
        for exit in &fragment.exits {
            self.departures.push(match *exit {
                Exit::Branch { target, site } => {
                    self.unlinked.entry(target).or_default().push(site);
                    Departure::To(target, Need::Link(site))
                }
                Exit::Stale { address, copy } => Departure::To(address, Need::Replacement(copy)),
                // The exits are in the order of the instructions.
                Exit::Syscall { .. } => Departure::Syscall(first + syscalls.next().unwrap_or(0)),
            });
        }
        for block in &fragment.blocks {
            self.entries.entry(block.address).or_insert(block.copy);
            for site in self.unlinked.remove(&block.address).unwrap_or_default() {
                segment.write_code(site, &displacement(site, block.copy));
            }
        }
        for landing in &fragment.landings {
            self.landings.insert(landing.address);
            segment
                .table_entry(landing.address)
                .store(landing.copy, Relaxed);
        }
    }
}
