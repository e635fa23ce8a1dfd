//! The bounds of one fragment, which let its parts live on the stack.

pub(super) const MAX_BLOCKS: usize = 96;
pub(super) const MAX_INSTRUCTIONS: usize = 384;
/// An instruction becomes at most 110 bytes, with the check of its source, and a block adds 400.
pub(crate) const MAX_CODE_BYTES: usize = 110 * MAX_INSTRUCTIONS + 400 * MAX_BLOCKS;
pub(crate) const MAX_COUNTERS: usize = MAX_BLOCKS;
/// Fragments start at a multiple of this, as functions do.
pub(crate) const FRAGMENT_ALIGNMENT: u64 = 16;
