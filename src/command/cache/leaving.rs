//! From a thread's registers in its cache to those that the program would have.

use std::ops::Range;

use super::contents::{Exit, Need};
use super::copies::Cache;
use super::slots::Slot;
use super::trap::named;
use crate::command::rewriting::Expansion;
use crate::sys::trace::{Mask, Registers};
use crate::translate::copying;

/// A thread that is in its trap.
pub(in crate::command) struct Trapped {
    /// What it stopped for.
    exit: Exit,
    /// The program's signal mask, if that must be put back.
    pub mask: Option<Mask>,
    /// Whether it has asked in vain.
    pub was_unheard: bool,
}

impl Trapped {
    pub fn need(&self) -> Option<Need> {
        match self.exit {
            Exit::To(_, need) => Some(need),
            Exit::Syscall(_) => None,
        }
    }
}

impl Cache {
    /// Whether a thread at `address` has run the trap's breakpoint.
    pub fn has_trapped(&self, address: u64) -> bool {
        address == self.segment.trap.end
    }

    /// Undoes the trap, if the thread is in it. A system call stays counted, for `let_through`.
    pub fn leave_trap(&mut self, registers: &mut Registers) -> Option<Trapped> {
        let segment = &self.segment;
        if !segment.trap.holds(registers.rip) {
            return None;
        }
        let has_answer = segment.trap.has_asked(registers.rip) && segment.get(Slot::Answer) != 0;
        let mask = segment.trap.undo(registers, |slot| segment.get(slot));
        let was_unheard = segment.has_request();
        segment.set(Slot::Request, 0);
        let exit = match self.contents.answer.take().filter(|_| has_answer) {
            // It has been counted as arriving there.
            Some(id) => {
                let block = &mut self.contents.index[id];
                block.arrivals -= 1;
                Exit::To(block.address, Need::Start)
            }
            None => self.exit(),
        };
        self.depart(exit);
        registers.rip = match exit {
            Exit::To(address, _) => address,
            Exit::Syscall(at) => self.contents.index.address_of(at),
        };
        Some(Trapped {
            exit,
            mask,
            was_unheard,
        })
    }

    /// Sends a thread that trapped for a system call back to make it in the cache.
    pub fn let_through(&self, trapped: Trapped, registers: &mut Registers) {
        if let Exit::Syscall(at) = trapped.exit {
            registers.rip = self.syscall_in(at).start;
        }
    }

    /// Says that a thread which trapped will not go back to where it came from.
    pub fn abandon(&mut self, trapped: Trapped) {
        if let Exit::Syscall(at) = trapped.exit {
            self.contents.index.interrupt(at);
        }
    }

    /// Sends a thread another way if its fault is one that the program would not have had.
    pub fn divert(&self, registers: &mut Registers) -> bool {
        let Self { segment, .. } = self;
        // The program may return from a stack that it cannot write to.
        if registers.rip == segment.pairing.stack_write {
            registers.rip = segment.pairing.look_up;
            return true;
        }
        segment.trap.divert(registers, |slot| segment.get(slot))
    }

    /// Gives the program's registers to a thread that is between two of its instructions, or whose
    /// instruction `has_faulted`. Returns false, and changes nothing, anywhere else.
    pub fn leave_copy(&mut self, registers: &mut Registers, has_faulted: bool) -> bool {
        let (index, segment) = (&self.contents.index, &self.segment);
        let offset = registers.rip.wrapping_sub(segment.copies().start);
        let Some(at) = index.find(offset) else {
            return false;
        };
        let (address, copy) = (index.address_of(at), index.instructions[at]);
        match copy.expansion {
            _ if offset == u64::from(copy.start) => {}
            Expansion::Syscall if registers.rip == self.syscall_in(at).end => {
                registers.rip = address + u64::from(copy.original_length);
                registers.rcx = registers.rip;
                return true;
            }
            // What came before has changed only the two registers that the call overwrites.
            Expansion::Syscall => segment.restore_scratch(registers),
            _ if !has_faulted => return false,
            Expansion::Plain => {}
            Expansion::Borrowing(register) => {
                *named(registers, register) = segment.get(Slot::Borrowed)
            }
            Expansion::Branch => segment.restore_scratch(registers),
        }
        registers.rip = address;
        self.contents.index.interrupt(at);
        true
    }

    /// Where the `syscall` lies in the copy of one.
    fn syscall_in(&self, instruction: usize) -> Range<u64> {
        let copy = self.contents.index.instructions[instruction];
        let end = self.segment.copies().start + u64::from(copy.start) + u64::from(copy.length);
        copying::syscall_before(end)
    }
}
