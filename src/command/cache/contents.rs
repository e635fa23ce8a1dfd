//! What the supervisor knows about the copies in a cache.

use ahash::AHashMap;

use super::index::{BlockId, Index};
use super::nearby::NearbyMap;
use crate::command::rewriting::Block;
use crate::translate::assembler::Site;

#[derive(Default)]
pub(super) struct Contents {
    pub code_bytes: u64,
    pub index: Index,
    /// The first copy of each block. When it has gone stale, it leads to the latest.
    pub blocks: NearbyMap<BlockId>,
    pub prologues: AHashMap<u64, u64>,
    pub exits: Vec<Exit>,
    /// Whether the code ends with a `jcc` and a `jmp`, which have the last two exits. The way that is
    /// taken first can then still be made to fall through.
    pub has_open_end: bool,
    /// The block that was read last, which may be ahead of its need.
    pub block: Block,
    /// The block that the thread's last answer led to.
    pub answer: Option<BlockId>,
}

/// What a thread that comes to its trap was about to do.
#[derive(Clone, Copy)]
pub(super) enum Exit {
    To(u64, Need),
    /// The system call at this position of the index.
    Syscall(usize),
}

/// Why a cache is asked for a copy.
#[derive(Clone, Copy)]
pub(in crate::command) enum Need {
    /// To go on there, this once.
    Start,
    /// For a direct jump. `from` is its block, if that has no counter.
    Jump {
        site: Site,
        from: Option<BlockId>,
    },
    Call(Site),
    IndirectJump,
    IndirectCall,
    /// In place of the copy at this address.
    Replacement(u64),
}

impl Contents {
    /// Whether a direct jump to an existing block must be counted.
    pub fn must_count(&self, from: Option<BlockId>, to: BlockId) -> bool {
        from.is_some() || self.index[to].parent.is_some()
    }
}
