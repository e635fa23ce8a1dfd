//! How often each instruction ran, from a counter for each copy of a block.

use std::mem;

use super::address_map::AddressMap;
use super::context::Word;
use super::mapped::MappedVec;
use crate::sys::Errno;
use crate::translate::fragment::{Fragment, MAX_COUNTERS, Origin};

pub(super) struct ByAddress {
    counters: &'static [Word],
    in_use: u32,
    origins: MappedVec<Origin>,
    /// What has been moved out of the counters. `None` if nobody wants it, or memory ran out.
    runs: Option<AddressMap<u64>>,
}

impl ByAddress {
    pub fn new(counters: &'static [Word]) -> Self {
        Self {
            counters,
            in_use: 0,
            origins: MappedVec::default(),
            runs: None,
        }
    }

    pub fn counters_in_use(&self) -> u32 {
        self.in_use
    }

    pub fn is_full(&self) -> bool {
        self.in_use as usize + MAX_COUNTERS > self.counters.len()
    }

    pub fn add(&mut self, fragment: &Fragment) -> Result<(), Errno> {
        self.in_use += fragment.counters;
        self.origins.extend(&fragment.origins)
    }

    /// Counts from 0.
    pub fn start(&mut self) {
        self.runs = None;
        self.drain_counters();
        self.runs = Some(AddressMap::default());
    }

    pub fn finish(&mut self) -> Option<AddressMap<u64>> {
        self.drain_counters();
        self.runs.take()
    }

    /// Frees all the counters, and keeps what they counted.
    pub fn settle(&mut self) {
        self.drain_counters();
        self.origins.clear();
        self.in_use = 0;
    }

    fn drain_counters(&mut self) {
        let add_to = |mut runs: AddressMap<u64>| {
            for origin in self.origins.iter() {
                if let count @ 1.. = self.counters[origin.counter as usize].get() {
                    *runs.get_or_insert(origin.address, 0).ok()? += count;
                }
            }
            Some(runs)
        };
        self.runs = mem::take(&mut self.runs).and_then(add_to);
        self.counters[..self.in_use as usize]
            .iter()
            .for_each(|counter| counter.set(0));
    }
}
