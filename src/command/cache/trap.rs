//! The code with which a thread calls for the supervisor, and how that call is undone.
//!
//! If the supervisor is listening, the thread asks through shared memory and spins. Otherwise, or if
//! no answer comes, it stops at a breakpoint. That takes several times as long.

use std::ops::Range;

use super::slots::Slot;
use crate::command::rewriting::Code;
use crate::sys::trace::{Mask, Registers};
use crate::translate::assembler::Gpr;

/// How often a thread looks for its answer. That takes some 0.1 ms, depending on the CPU.
const PATIENCE: u64 = 4000;

const SAVED: [(Slot, Gpr); 5] = [
    (Slot::Rax, Gpr::RAX),
    (Slot::Rdx, Gpr::RDX),
    (Slot::Rsi, Gpr::RSI),
    (Slot::Rdi, Gpr::RDI),
    (Slot::R10, Gpr::R10),
];

/// Addresses in that code.
pub(super) struct Trap {
    pub start: u64,
    /// Where the answer to the last request has been wiped.
    asked: u64,
    /// Where `rsp` is not the program's.
    on_own_stack: Range<u64>,
    /// The answer that makes a thread stop after all.
    pub stop: u64,
    /// Where the registers have been saved, and where the signal mask has been changed.
    saved: u64,
    masked: u64,
    /// Just after the breakpoint.
    pub end: u64,
}

impl Trap {
    /// The code takes `rcx` and `r11` from their slots. It leaves the flags alone.
    pub fn generate(code: &mut Code, slot: impl Fn(Slot) -> u64) -> Self {
        let start = code.here();
        code.load_constant(Gpr::RCX, 0);
        code.store(slot(Slot::Answer), Gpr::RCX);
        let asked = code.here();
        code.load(Gpr::RCX, slot(Slot::IsHeard));
        let is_heard = code.jump_later_unless_rcx_is_zero();
        let is_unheard = code.jump_later();
        code.link(is_heard, code.here());
        code.store(slot(Slot::Request), Gpr::RCX);
        code.load_constant(Gpr::R11, PATIENCE);
        let spin = code.here();
        code.bytes(&[0xf3, 0x90]); // pause
        code.load(Gpr::RCX, slot(Slot::Answer));
        let is_answered = code.jump_later_unless_rcx_is_zero();
        code.offset(Gpr::R11, -1);
        code.copy(Gpr::RCX, Gpr::R11);
        let is_patient = code.jump_later_unless_rcx_is_zero();
        code.link(is_patient, spin);
        let has_waited = code.jump_later();

        // Code that another CPU has written may run only after a serializing instruction. `cpuid`
        // would leave a virtual machine.
        code.link(is_answered, code.here());
        code.store(slot(Slot::Rip), Gpr::RCX);
        code.bytes(&[0x8c, 0xc9]); // mov ecx, cs
        code.store(slot(Slot::CodeSegment), Gpr::RCX);
        code.bytes(&[0x8c, 0xd1]); // mov ecx, ss
        code.store(slot(Slot::StackSegment), Gpr::RCX);
        code.load(Gpr::RCX, slot(Slot::Rcx));
        code.load(Gpr::R11, slot(Slot::R11));
        code.store(slot(Slot::Rsp), Gpr::RSP);
        let switched = code.here();
        code.load_address(Gpr::RSP, slot(Slot::Flags) + 8);
        code.bytes(&[0x9c]); // pushfq
        code.load_address(Gpr::RSP, slot(Slot::Rip));
        code.bytes(&[0x48, 0xcf]); // iretq

        let stop = code.here();
        code.link(is_unheard, stop);
        code.link(has_waited, stop);
        for (saved, register) in SAVED {
            code.store(slot(saved), register);
        }
        let saved = code.here();
        // A breakpoint that finds its signal blocked makes the kernel forget the program's handler.
        // So the trap first unblocks that one, and blocks the others.
        code.load_constant(Gpr::RAX, libc::SYS_rt_sigprocmask as u64);
        code.load_constant(Gpr::RDI, libc::SIG_SETMASK as u64);
        code.load_address(Gpr::RSI, slot(Slot::TrapMask));
        code.load_address(Gpr::RDX, slot(Slot::ProgramMask));
        code.load_constant(Gpr::R10, size_of::<Mask>() as u64);
        code.syscall();
        let masked = code.here();
        code.bytes(&[0xcc]); // int3
        let end = code.here();
        // No other code may start at the address that tells of the breakpoint.
        code.bytes(&[0xcc]);
        Self {
            start,
            asked,
            on_own_stack: switched..stop,
            stop,
            saved,
            masked,
            end,
        }
    }

    pub fn holds(&self, address: u64) -> bool {
        (self.start..=self.end).contains(&address)
    }

    /// For a thread that is at `address` in the trap, whether an answer is meant for this visit.
    pub fn has_asked(&self, address: u64) -> bool {
        address >= self.asked
    }

    /// Has a thread that has faulted on its way out stop instead. `iretq` refuses the nested-task flag.
    pub fn divert(&self, registers: &mut Registers, get: impl Fn(Slot) -> u64) -> bool {
        let is_leaving = self.on_own_stack.contains(&registers.rip);
        if is_leaving {
            (registers.rip, registers.rsp) = (self.stop, get(Slot::Rsp));
        }
        is_leaving
    }

    /// Gives a thread that is in the trap the program's registers again, but for `rip`. Returns the
    /// program's signal mask, if the trap has replaced it.
    pub fn undo(&self, registers: &mut Registers, get: impl Fn(Slot) -> u64) -> Option<Mask> {
        [registers.rcx, registers.r11] = [Slot::Rcx, Slot::R11].map(&get);
        if self.on_own_stack.contains(&registers.rip) {
            registers.rsp = get(Slot::Rsp);
        }
        if registers.rip >= self.saved {
            for (slot, register) in SAVED {
                *named(registers, register) = get(slot);
            }
        }
        registers.orig_rax = u64::MAX;
        (registers.rip >= self.masked).then(|| get(Slot::ProgramMask))
    }
}

pub(super) fn named(all: &mut Registers, register: Gpr) -> &mut u64 {
    let Registers {
        rax,
        rcx,
        rdx,
        rbx,
        rsp,
        rbp,
        rsi,
        rdi,
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        ..
    } = all;
    [
        rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15,
    ][usize::from(register.0)]
}
