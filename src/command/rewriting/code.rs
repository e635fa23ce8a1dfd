//! The buffer that code is written to, and its bounds.

use crate::translate::assembler::Assembler;
use crate::translate::limits::max_code_bytes;

pub(super) const MAX_BLOCK_INSTRUCTIONS: usize = 32;
pub(in crate::command) const MAX_BLOCK_BYTES: usize = max_code_bytes(MAX_BLOCK_INSTRUCTIONS, 1);
/// The most code that is written in one piece.
pub(in crate::command) const ROOM: usize = 4 * MAX_BLOCK_BYTES;

pub(in crate::command) type Code<'a> = Assembler<'a, ROOM>;
