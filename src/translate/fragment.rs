//! What the translator is asked for, and what it gives back.

use arrayvec::ArrayVec;

use super::block_runs::CountedBlock;
use super::boundaries::Boundaries;
use super::layout::RegionLayout;
use super::limits::{MAX_BLOCKS, MAX_CODE_BYTES, MAX_COUNTERS, MAX_INSTRUCTIONS};
use super::routines::Routines;

/// What copies count besides the total of instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counting {
    pub branches: bool,
    pub detail: Detail,
}

/// Each level includes the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Detail {
    #[default]
    Totals,
    /// How often each instruction runs. The totals follow from that, so copies do not add to them.
    Addresses,
    /// A trace of each passage from one function to another.
    Calls(Boundaries),
}

impl Detail {
    pub fn boundaries(self) -> Option<Boundaries> {
        match self {
            Self::Calls(boundaries) => Some(boundaries),
            Self::Totals | Self::Addresses => None,
        }
    }
}

/// How the program came to the address that needs a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arrival {
    Direct,
    /// By an indirect branch or a return, which needs a landing.
    Indirect,
    /// At a copy whose source has changed.
    Stale,
}

pub(crate) struct Job<'a> {
    pub address: u64,
    pub arrival: Arrival,
    pub counting: Counting,
    /// Where the code will be put.
    pub origin: u64,
    /// The index of the fragment's first exit, and of its first block counter.
    pub first_exit: u32,
    pub first_counter: u32,
    pub layout: &'a RegionLayout,
    pub routines: &'a Routines,
}

/// A place where a copy calls the dispatcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    /// A direct branch to code with no copy. Its 32-bit displacement is at `site`.
    Branch { target: u64, site: u64 },
    /// The source of the block at `address` differs from what `copy` was made from, or the mappings
    /// are in doubt.
    Stale { address: u64, copy: u64 },
    /// A watched system call is about to be made.
    Syscall { address: u64, next: u64 },
}

/// Why the instruction at an address has no copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Unreadable,
    Untranslatable,
    RestartableSequence,
}

/// A program's address, and the place in the cache that stands for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub address: u64,
    pub copy: u64,
}

/// An instruction of the program that has been copied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    pub address: u64,
    pub is_branch: bool,
}

#[derive(Default)]
pub(crate) struct Fragment {
    pub code: ArrayVec<u8, MAX_CODE_BYTES>,
    /// The blocks that direct branches from other fragments may go to.
    pub blocks: ArrayVec<Entry, MAX_BLOCKS>,
    /// For the branch table, in this order.
    pub landings: ArrayVec<Entry, MAX_BLOCKS>,
    pub exits: ArrayVec<Exit, { 3 * MAX_BLOCKS }>,
    /// These are empty if only the totals are counted.
    pub counted_blocks: ArrayVec<CountedBlock, MAX_BLOCKS>,
    pub origins: ArrayVec<Origin, MAX_INSTRUCTIONS>,
    /// For each counter, the instructions and branches that one count adds to the totals.
    pub weights: ArrayVec<[i32; 2], MAX_COUNTERS>,
}
