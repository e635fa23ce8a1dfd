//! The code that a command's copies are made of. Like `translate`, it takes bytes and returns bytes.

mod block;
mod code;
mod pairing;
#[cfg(test)]
mod tests;

pub(super) use block::{Block, Copied, CopiedInstruction, Ending, Expansion, Rewriter};
pub(super) use code::{Code, MAX_BLOCK_BYTES, ROOM};
pub(super) use pairing::{Pairing, PairingLayout};
