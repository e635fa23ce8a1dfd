//! The bounds of one fragment, which let its parts live on the stack.

pub(super) const MAX_BLOCKS: usize = 96;
pub(super) const MAX_INSTRUCTIONS: usize = 384;
pub(crate) const MAX_CODE_BYTES: usize = max_code_bytes(MAX_INSTRUCTIONS, MAX_BLOCKS);
pub(crate) const MAX_COUNTERS: usize = MAX_BLOCKS;

/// An instruction becomes at most 110 bytes, with the check of its source, and a block adds 400.
pub(crate) const fn max_code_bytes(instructions: usize, blocks: usize) -> usize {
    110 * instructions + 400 * blocks
}
