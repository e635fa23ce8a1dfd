//! Decoding x86-64 code, writing its copies, and finding the program's state in the middle of one.

mod assembler;
mod branches;
mod effects;
mod emitter;
mod emulator;
mod filter;
mod instruction;
pub(crate) mod pose;
mod probes;
mod registers;
mod routines;
mod scratch;
mod source_check;
mod thread;
mod trap;

pub(crate) use assembler::{Assembler, BREAKPOINT, Overflow, Site};
pub(crate) use branches::{RECORD_WORDS, Transfer, retarget_landing};
pub(crate) use emitter::{
    Addition, Copied, CopiedInstruction, Emitter, Ending, MAX_BLOCK_BYTES, MAX_BLOCK_INSTRUCTIONS,
};
pub(crate) use emulator::emulate;
pub(crate) use filter::{ClockReads, SyscallFilter};
pub(crate) use instruction::{
    Flow, Instruction, MAX_LENGTH, Window, build_decoder_tables, class_in_place,
};
pub(crate) use probes::{
    BlockProbes, MAX_BLOCK_PROBES, MAX_PROBED_INSTRUCTIONS, ProbeKind, SPECIAL_TAG,
    SYSCALL_INSTRUCTION,
};
pub(crate) use registers::{Registers, Saved, context_registers, enter_with};
pub(crate) use routines::{
    CallRoutines, RegionRoutines, ReservedExit, Routines, STUB_BYTES, StubKind,
};
pub(crate) use thread::{Restart, SYSCALL, ThreadState};
pub(crate) use trap::TrapKind;
