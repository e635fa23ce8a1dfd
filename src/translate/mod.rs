//! Decoding x86-64 code and rewriting it into copies that count themselves.
//!
//! This is safe code, bytes in and bytes out; `sys::translate` maps and runs the result. It is
//! called while the program may be inside `malloc`, so nothing here allocates.
//!
//! One call translates a *fragment*: the block at an address, and some of the blocks that direct
//! branches lead to from there.

pub(crate) mod assembler;
pub(crate) mod block_runs;
pub(crate) mod boundaries;
pub(crate) mod copying;
mod discovery;
pub(crate) mod fragment;
pub(crate) mod image;
mod increments;
pub(crate) mod instruction;
pub(crate) mod layout;
pub(crate) mod limits;
pub(crate) mod lookup;
pub(crate) mod mappings;
pub(crate) mod program;
pub(crate) mod reading;
mod rewrite;
pub(crate) mod routines;
mod rseq;
#[cfg(feature = "cli")]
pub(crate) mod scratch;
pub(crate) mod source_check;
#[cfg(test)]
mod tests;
pub(crate) mod trace;

pub(crate) use instruction::build_decoder_tables;
pub(crate) use rewrite::translate;
