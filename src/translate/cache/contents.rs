//! What a cache knows about its copies, and what they count.

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;

use super::exits::Exits;
use super::gates::Gates;
use super::guesses::Guesses;
use super::index::{BlockId, Index};
use super::logs::Logs;
use crate::translate::address_map::AddressMap;
use crate::translate::arch::{CallRoutines, Routines, Site};
use crate::translate::block::Block;
use crate::translate::layout::{Area, Data, Layout, Slot, TOTALS, TableSize};
use crate::translate::weights::Quantities;

/// In small tables.
const MOST_LANDINGS: usize = 192;

/// What copies count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counting {
    /// All that is asked for. Any other quantity but those of the classes may read as 0.
    pub quantities: Quantities,
    /// The quantities whose totals can be read in constant time.
    pub totals: Quantities,
    /// Whether each total is one word, which can be read at once while the thread runs.
    pub has_single_totals: bool,
    /// The word that the one total goes to instead, if that is on the board.
    pub shared_total: Option<u64>,
    /// Whether the runs of each instruction are kept. Any total follows from those, but slowly.
    pub by_address: bool,
    /// That needs a single total of instructions.
    pub traces_calls: bool,
}

impl Counting {
    pub(super) fn words_of_a_total(self) -> usize {
        if self.has_single_totals { 1 } else { TOTALS }
    }
}

/// A `jmp` to a stub that ends the code, so that a path can take its place.
#[derive(Clone, Copy)]
pub(super) struct OpenEnd {
    pub jump: Site,
    pub stub: u32,
    /// A conditional jump to a stub just before it. If that is taken first, the two change places.
    pub conditional: Option<Conditional>,
}

#[derive(Clone, Copy)]
pub(super) struct Conditional {
    pub site: Site,
    pub condition: u8,
    pub stub: u32,
}

pub(super) struct Contents<A: Allocator> {
    pub layout: Layout,
    pub routines: Routines,
    pub counting: Counting,
    /// Where the next copy goes.
    pub end: u64,
    pub index: Index<A>,
    pub exits: Exits<A>,
    pub logs: Logs<A>,
    /// The first copy of each block. When it has gone stale, it leads to the latest.
    pub blocks: AddressMap<BlockId, A>,
    pub prologues: AddressMap<u64, A>,
    /// The ways in from outside the cache that are not the start of a block's copy.
    pub entrances: AddressMap<u64, A>,
    pub open_end: Option<OpenEnd>,
    pub guesses: Guesses,
    pub gates: Gates<A>,
    /// The size of the tables of landings, and of that of return points.
    pub tables: TableSize,
    pub return_points: TableSize,
    /// The target and the address of each landing.
    pub landings: Vec<(u64, u64), A>,
    /// The block that was read last, which may be ahead of its need.
    pub block: Block,
    /// Whether the copies must be thrown away before the thread runs any more of them.
    pub is_stale: bool,
    /// How often they have been.
    pub generation: u64,
}

impl<A: Allocator + Default> Contents<A> {
    pub fn new(layout: Layout, routines: Routines, counting: Counting, tables: TableSize) -> Self {
        Self {
            layout,
            routines,
            counting,
            end: layout.area(Area::Copies).start,
            index: Index::default(),
            exits: Exits::default(),
            logs: Logs::default(),
            blocks: AddressMap::default(),
            prologues: AddressMap::default(),
            entrances: AddressMap::default(),
            open_end: None,
            guesses: Guesses::default(),
            gates: Gates::default(),
            tables,
            return_points: tables,
            landings: Vec::new_in(A::default()),
            block: Block::new(counting.quantities),
            is_stale: false,
            generation: 0,
        }
    }
}

impl<A: Allocator> Contents<A> {
    pub fn for_calls(&self) -> CallRoutines {
        self.routines.for_calls(self.counting.traces_calls)
    }

    pub fn is_young(&self) -> bool {
        const MOST_BLOCKS: usize = 1000;
        self.tables == TableSize::Small && self.blocks.len() < MOST_BLOCKS
    }

    pub fn has_landings_to_spare(&self) -> bool {
        self.landings.len() < MOST_LANDINGS / 2
    }

    pub fn needs_larger_tables(&self, data: Data) -> bool {
        self.wanted_sizes(data) != (self.tables, self.return_points)
    }

    fn wanted_sizes(&self, data: Data) -> (TableSize, TableSize) {
        if self.landings.len() >= MOST_LANDINGS {
            (TableSize::Large, TableSize::Large)
        } else if data.get(Slot::SpareMisses).cast_signed() <= 0 {
            (self.tables, TableSize::Large)
        } else {
            (self.tables, self.return_points)
        }
    }

    pub fn clear(&mut self, data: Data, counting: Counting) {
        (self.tables, self.return_points) = self.wanted_sizes(data);
        self.landings.clear();
        self.gates.clear();
        self.end = self.layout.area(Area::Copies).start;
        self.generation += 1;
        self.index.clear();
        self.exits.clear();
        self.logs.forget_probes();
        self.blocks.clear();
        self.prologues.clear();
        self.entrances.clear();
        (self.open_end, self.is_stale) = (None, false);
        (self.counting, self.block) = (counting, Block::new(counting.quantities));
    }

    /// Runs the models on what has been logged.
    pub fn catch_up(&mut self, data: Data) {
        if self.counting.quantities.need_probes() {
            self.is_stale |= self.logs.catch_up(data).is_none();
        }
    }

    /// The same, and makes room in the logs. The thread must not be running in the cache.
    pub fn empty_logs(&mut self, data: Data) {
        self.catch_up(data);
        self.logs.rewind(data);
    }
}
