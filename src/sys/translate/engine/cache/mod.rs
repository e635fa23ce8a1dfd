//! One translator's copies of the program's code, and the ways to find them.

pub(crate) mod code_pages;
pub(crate) mod source;

use arrayvec::ArrayVec;

use super::context::Word;
use super::ledger::Ledger;
use super::memory::address_map::AddressMap;
use super::memory::mapped::MappedVec;
use super::switch::step_out;
use crate::sys::os::Errno;
use crate::sys::os::signal_lock::SignalLock;
use crate::sys::translate::types::Stop;
use crate::translate::assembler::{displacement, redirection};
use crate::translate::fragment::{Arrival, Counting, Detail, Exit, Fragment, Job, Refusal};
use crate::translate::layout::{RegionLayout, TABLE_ENTRIES, table_index};
use crate::translate::limits::{MAX_CODE_BYTES, MAX_COUNTERS};
use crate::translate::program::{Program, ProgramMemory, Trust};
use crate::translate::routines::Routines;
use crate::translate::translate;
use code_pages::CodePages;
use source::Source;

pub(super) const BLOCK_COUNTERS: usize = 500_000;
/// Fragments start at a multiple of this, as functions do.
const FRAGMENT_ALIGNMENT: u64 = 16;

/// Why a cache is asked for a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    /// To go on there, this once.
    Start,
    /// For the direct branch whose displacement is at this address.
    Link(u64),
    Landing,
    /// In place of the copy at this address.
    Replacement(u64),
}

impl Need {
    fn arrival(self) -> Arrival {
        match self {
            Self::Start | Self::Link(_) => Arrival::Direct,
            Self::Landing => Arrival::Indirect,
            Self::Replacement(_) => Arrival::Stale,
        }
    }
}

pub(super) struct Cache {
    pub source: Source,
    ledger: &'static SignalLock<Ledger>,
    counters_in_use: u32,
    layout: RegionLayout,
    routines: Routines,
    counting: Counting,
    pages: CodePages,
    /// Where the next fragment goes.
    end: u64,
    table: &'static [Word; TABLE_ENTRIES],
    /// The first copy of each block. When it has gone stale, it leads to the latest.
    copies: AddressMap<u64>,
    landings: AddressMap<()>,
    exits: MappedVec<Exit>,
}

impl Cache {
    pub fn new(
        source: Source,
        ledger: &'static SignalLock<Ledger>,
        layout: RegionLayout,
        routines: Routines,
        pages: CodePages,
        table: &'static [Word; TABLE_ENTRIES],
    ) -> Self {
        table.iter().for_each(|entry| entry.set(routines.missed));
        Self {
            source,
            ledger,
            counters_in_use: 0,
            layout,
            routines,
            counting: Counting::default(),
            end: pages.range().start,
            pages,
            table,
            copies: AddressMap::default(),
            landings: AddressMap::default(),
            exits: MappedVec::default(),
        }
    }

    /// Throws all copies away. No count is lost, and the stack holds no address of a copy.
    pub fn empty(&mut self) {
        if self.counting.detail != Detail::Totals {
            self.ledger.with(Ledger::settle_counters);
            self.counters_in_use = 0;
        }
        for (address, ()) in self.landings.entries() {
            self.table[table_index(*address)].set(self.routines.missed);
        }
        self.landings.clear();
        self.copies.clear();
        self.exits.clear();
        self.source.forget_uses();
        self.end = self.pages.range().start;
    }

    /// Has copies count branches from now on. Going back would cost more than it saves.
    #[inline]
    pub fn count_branches(&mut self) {
        if !self.counting.branches {
            self.empty();
            self.counting.branches = true;
        }
    }

    #[inline]
    pub fn detail(&self) -> Detail {
        self.counting.detail
    }

    pub fn change_detail(&mut self, detail: Detail) {
        self.empty();
        self.counting.detail = detail;
    }

    pub fn exit(&self, index: u32) -> Option<Exit> {
        self.exits.get(index as usize).copied()
    }

    /// Finds or makes the copy of the block at `address`, and sees to it that `need` is met.
    pub fn provide(&mut self, address: u64, mut need: Need) -> Result<u64, Stop> {
        let is_full = self.pages.range().end - self.end < MAX_CODE_BYTES as u64
            || self.counters_in_use as usize + MAX_COUNTERS > BLOCK_COUNTERS;
        let was_in_doubt = self.source.is_in_doubt();
        if !self.source.prepare() || is_full {
            self.empty();
            need = Need::Start;
        } else if let (Need::Replacement(copy), true) = (need, was_in_doubt) {
            // It has not compared its source yet.
            return Ok(copy);
        }
        let (layout, routines) = (self.layout, self.routines);
        let job = Job {
            address,
            arrival: need.arrival(),
            counting: self.counting,
            origin: self.end,
            first_exit: self.exits.len() as u32,
            first_counter: self.counters_in_use,
            layout: &layout,
            routines: &routines,
        };
        let mut fragment = Fragment::default();
        let copy = translate(&job, self, &mut fragment).map_err(|refusal| match refusal {
            Refusal::Unreadable => Stop::UnreadableCode,
            Refusal::Untranslatable => Stop::Untranslatable,
            Refusal::RestartableSequence => Stop::RestartableSequence,
        })?;
        if self.install(&fragment, address, copy, need).is_err() {
            // A map that could not grow has forgotten its landings.
            self.table
                .iter()
                .for_each(|entry| entry.set(routines.missed));
            self.empty();
            return Err(Stop::NoMemory);
        }
        Ok(copy)
    }

    fn install(
        &mut self,
        fragment: &Fragment,
        address: u64,
        copy: u64,
        need: Need,
    ) -> Result<(), Errno> {
        let (link, from_first, from_stale);
        let mut pieces = ArrayVec::<(u64, &[u8]), 3>::new();
        if !fragment.code.is_empty() {
            pieces.push((self.end, &fragment.code));
        }
        match need {
            Need::Start | Need::Landing => {}
            Need::Link(site) => {
                link = displacement(site, copy);
                pieces.push((site, &link));
            }
            // Later copies lead to the first, so that no chain grows as the code keeps changing.
            Need::Replacement(stale) => {
                let first = self.copies.get(address).unwrap_or(stale);
                (from_first, from_stale) = (redirection(first, copy), redirection(stale, first));
                pieces.push((first, &from_first));
                pieces.extend((stale != first).then_some((stale, &from_stale[..])));
            }
        }
        self.pages.write(&mut pieces)?;
        self.end = (self.end + fragment.code.len() as u64).next_multiple_of(FRAGMENT_ALIGNMENT);

        self.exits.extend(&fragment.exits)?;
        if !fragment.counted_blocks.is_empty() {
            self.ledger.with(|ledger| ledger.counters.add(fragment))?;
            self.counters_in_use += fragment.weights.len() as u32;
        }
        for block in &fragment.blocks {
            self.copies.get_or_insert(block.address, block.copy)?;
        }
        for landing in &fragment.landings {
            self.landings.get_or_insert(landing.address, ())?;
            self.table[table_index(landing.address)].set(landing.copy);
        }
        Ok(())
    }
}

impl ProgramMemory for Cache {
    fn read_code(&mut self, address: u64, trust: Trust, into: &mut [u8]) -> bool {
        self.source.read_code(address, trust, into)
    }

    fn read_data(&mut self, address: u64, into: &mut [u8]) -> bool {
        source::read_data(address, into)
    }
}

impl Program for Cache {
    fn linked_function(&self, slot: u64) -> Option<u64> {
        self.source.linked_function(slot)
    }

    fn copy_of(&self, address: u64) -> Option<u64> {
        match address == step_out as *const () as u64 {
            true => Some(self.routines.leave),
            false => self.copies.get(address),
        }
    }

    fn has_landing(&self, address: u64) -> bool {
        self.landings.get(address).is_some()
    }

    fn first_landing(&self, address: u64) -> u64 {
        self.table[table_index(address)].get()
    }
}
