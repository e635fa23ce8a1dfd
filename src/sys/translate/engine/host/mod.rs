//! What a region's cache gets from its own process.

pub(crate) mod memory;
pub(crate) mod reading;
mod snapshots;
pub(crate) mod source;

use std::ops::Range;
use std::sync::OnceLock;

use super::ledger::Settled;
use super::switch::way_out;
use crate::translate::allocators::SizeArguments;
use crate::translate::host::{Host, Trust};
use crate::translate::layout::{Area, Data};
use crate::translate::weights::Work;
use memory::{CacheMemory, CodeWriter};
use source::CodeSource;

/// The entries of this process's allocators, in order. It is set before they are first counted.
pub(crate) static ALLOCATORS: OnceLock<Vec<(u64, SizeArguments)>> = OnceLock::new();

pub(super) struct RegionHost<'a> {
    pub memory: &'a CacheMemory,
    pub writer: CodeWriter<'a>,
    pub source: &'a mut CodeSource,
    pub settled: &'a mut Settled,
    /// The routine that stands in for `way_out`.
    pub leave: u64,
}

impl Host for RegionHost<'_> {
    fn data(&self) -> Data<'_> {
        self.memory.data()
    }

    fn make_room(&mut self, area: Area, bytes: u64) -> bool {
        self.memory.grow(area, bytes).is_ok()
    }

    fn write_code(&mut self, address: u64, code: &[u8]) {
        self.writer.write(address, code);
    }

    fn read_code(&mut self, address: u64, trust: Trust, into: &mut [u8]) -> bool {
        self.source.read_code(address, trust, into)
    }

    fn read_data(&mut self, address: u64, into: &mut [u8]) -> bool {
        reading::read_data(address, into)
    }

    fn sources_hold(&mut self) -> bool {
        self.source.holds_in_new_mappings()
    }

    fn next_revoked(&mut self) -> Option<u64> {
        self.source.next_revoked()
    }

    fn relies_on_gates(&self) -> bool {
        true
    }

    fn settle(&mut self, address: u64, work: Work, runs: u64) {
        self.settled.add(address, work, runs);
    }

    fn allocator_at(&mut self, address: u64) -> Option<SizeArguments> {
        let entries = ALLOCATORS.get()?;
        Some(entries[entries.binary_search_by_key(&address, |it| it.0).ok()?].1)
    }

    fn function_around(&mut self, address: u64) -> Range<u64> {
        (self.settled.boundaries).map_or(0..u64::MAX, |it| it.extent(it.function_at(address)))
    }

    fn forget_sources(&mut self) {
        self.source.forget_uses();
        self.settled.merge();
    }

    fn substitute(&self, address: u64) -> Option<u64> {
        (address == way_out as *const () as u64).then_some(self.leave)
    }
}
