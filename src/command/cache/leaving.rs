//! From a thread's registers in its cache to those that the program would have.

use super::copies::{Cache, Departure};
use super::segment::{Slot, named};
use crate::sys::trace::{Mask, Registers};
use crate::translate::fragment::{Expansion, Need};

/// A thread that is in its trap.
pub(in crate::command) struct Trapped {
    /// What it stopped for.
    departure: Departure,
    /// The program's signal mask, if that must be put back.
    pub mask: Option<Mask>,
}

impl Trapped {
    pub fn need(&self) -> Option<Need> {
        match self.departure {
            Departure::To(_, need) => Some(need),
            Departure::Syscall(_) => None,
        }
    }
}

impl Cache {
    /// Whether a thread at `address` has run the trap's breakpoint.
    pub fn has_trapped(&self, address: u64) -> bool {
        address == self.segment.trapped_at
    }

    /// Undoes the trap, if the thread is in it. A system call stays counted, for `let_through`.
    pub fn leave_trap(&self, registers: &mut Registers) -> Option<Trapped> {
        self.segment.is_in_trap(registers.rip).then(|| {
            let mask = self.segment.undo_trap(registers);
            let missed = || Departure::To(self.segment.get(Slot::MissedTarget), Need::Landing);
            let exit = self
                .contents
                .departures
                .get(self.segment.get(Slot::Exit) as usize);
            let departure = exit.copied().unwrap_or_else(missed);
            registers.rip = match departure {
                Departure::To(address, _) => address,
                Departure::Syscall(at) => self.contents.index.get(at).0.address,
            };
            Trapped { departure, mask }
        })
    }

    /// Sends a thread that trapped for a system call back to make it in the cache.
    pub fn let_through(&self, trapped: Trapped, registers: &mut Registers) {
        if let Departure::Syscall(at) = trapped.departure {
            registers.rip = self.contents.index.get(at).1.syscall().start;
        }
    }

    /// Says that a thread which trapped will not go back to where it came from.
    pub fn abandon(&mut self, trapped: Trapped) {
        if let Departure::Syscall(at) = trapped.departure {
            self.contents.index.interrupt(at, self.segment.counters());
        }
    }

    /// Gives the program's registers to a thread that is between two of its instructions, or whose
    /// instruction `has_faulted`. Returns false, and changes nothing, anywhere else.
    pub fn leave_copy(&mut self, registers: &mut Registers, has_faulted: bool) -> bool {
        let Some(at) = self.contents.index.find(registers.rip) else {
            return false;
        };
        let (origin, copy) = self.contents.index.get(at);
        match copy.expansion {
            _ if registers.rip == copy.start => {}
            Expansion::Syscall { original_length } if registers.rip == copy.syscall().end => {
                registers.rip = origin.address + u64::from(original_length);
                registers.rcx = registers.rip;
                return true;
            }
            // What came before has changed only the two registers that the call overwrites.
            Expansion::Syscall { .. } => {}
            _ if !has_faulted => return false,
            Expansion::Plain => {}
            Expansion::Borrowing(register) => {
                *named(registers, register) = self.segment.get(Slot::Borrowed)
            }
            Expansion::Lookup => registers.r11 = self.segment.get(Slot::R11),
        }
        registers.rip = origin.address;
        self.contents.index.interrupt(at, self.segment.counters());
        true
    }
}
