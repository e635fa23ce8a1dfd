//! Decoding x86-64 code, writing its copies, and finding the program's state in the middle of one.

mod assembler;
mod branches;
mod clock;
mod emitter;
mod emulator;
mod instruction;
pub(crate) mod pose;
mod registers;
mod routines;
mod scratch;
mod source_check;
mod trap;

pub(crate) use assembler::{Assembler, BREAKPOINT, Overflow, Site};
pub(crate) use branches::{RECORD_WORDS, Transfer};
pub(crate) use clock::{ClockReads, ClockRoutine};
pub(crate) use emitter::{
    Addition, Copied, CopiedInstruction, Emitter, Ending, MAX_BLOCK_BYTES, MAX_BLOCK_INSTRUCTIONS,
};
pub(crate) use emulator::emulate;
pub(crate) use instruction::{Flow, Instruction, MAX_LENGTH, Window, build_decoder_tables};
pub(crate) use registers::{Registers, Saved, context_registers, enter_with};
pub(crate) use routines::{RegionRoutines, ReservedExit, Routines, STUB_BYTES, StubKind};
pub(crate) use trap::TrapKind;
