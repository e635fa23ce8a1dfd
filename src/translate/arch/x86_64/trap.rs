//! The code with which a thread calls for its host, and how that call is undone.
//!
//! The trap takes the scratch registers from their slots, and leaves the flags alone.

use std::ops::Range;

use super::assembler::{Assembler, SYSCALL_BYTES};
use super::registers::{Gpr, Registers, Saved, restore_scratch};
use super::scratch::Scratch;
use crate::translate::layout::{Data, Slot};

/// A system call needs the first five, and a region's dispatcher may change the others too.
const SAVED: [(Saved, Gpr); 8] = [
    (Saved::Rax, Gpr::RAX),
    (Saved::Rdi, Gpr::RDI),
    (Saved::Rsi, Gpr::RSI),
    (Saved::Rdx, Gpr::RDX),
    (Saved::R10, Gpr::R10),
    (Saved::R8, Gpr::R8),
    (Saved::R9, Gpr::R9),
    (Saved::Rsp, Gpr::RSP),
];

#[derive(Clone, Copy)]
pub(crate) enum TrapKind {
    /// The thread wakes its worker, and sleeps until that is done. If it has none, or gets no answer, it
    /// stops at a breakpoint.
    Supervised,
    /// The thread calls `dispatcher` on another stack, with [`Slot::Owner`] as its argument. That
    /// function must keep the flags and the vector registers, and leave an answer.
    InProcess { dispatcher: u64, stack: u64 },
}

/// Addresses in that code.
#[derive(Clone, Default)]
pub(crate) struct Trap {
    /// The way in for what no worker can answer. It is the first address.
    pub without_worker: u64,
    pub start: u64,
    /// Where the registers have been saved, and the answer to the last request has been wiped.
    saved: u64,
    /// Where the signal mask has been changed.
    masked: u64,
    /// The last address at which a thread can be taken out of it, which is just after the breakpoint.
    pub end: u64,
    /// Where a dispatcher has been or is being called, so that nothing can be undone.
    dispatching: Range<u64>,
}

impl Trap {
    pub(super) fn generate(code: &mut Assembler, kind: TrapKind) -> Self {
        let enter = |code: &mut Assembler| {
            let start = code.here();
            code.mov_constant(Gpr::RCX, 0);
            code.store(Slot::Answer, Gpr::RCX);
            for (saved, register) in SAVED {
                code.store(saved, register);
            }
            start
        };
        let without_worker = enter(code);
        let to_stop = code.jump_later();
        let mut trap = Self {
            without_worker,
            start: enter(code),
            saved: code.here(),
            ..Self::default()
        };
        if let TrapKind::Supervised = kind {
            ask(code);
        }
        code.link(to_stop, code.here());
        code.lea(Gpr::RSI, Slot::TrapMask);
        code.lea(Gpr::RDX, Slot::ProgramMask);
        match kind {
            TrapKind::Supervised => {
                // A breakpoint that finds its signal blocked makes the kernel forget the program's
                // handler. So the trap first unblocks that one, and blocks the others.
                change_mask(code, libc::SIG_SETMASK);
                trap.masked = code.here();
                code.int3();
                trap.end = code.here();
                // No other code may start at the address that tells of the breakpoint.
                code.int3();
            }
            TrapKind::InProcess { dispatcher, stack } => {
                // Signals wait while the other stack is in use, so handlers run on the program's.
                change_mask(code, libc::SIG_BLOCK);
                trap.masked = code.here();
                trap.end = trap.masked - 1;
                code.mov_constant(Gpr::RSP, stack);
                code.mov(Gpr::RDI, Slot::Owner);
                code.mov_constant(Gpr::RAX, dispatcher);
                code.call_through(Gpr::RAX);
                code.mov(Gpr::RSP, Saved::Rsp);
                code.lea(Gpr::RSI, Slot::ProgramMask);
                code.mov_constant(Gpr::RDX, 0);
                change_mask(code, libc::SIG_SETMASK);
                trap.dispatching = trap.masked..code.here();
                for (saved, register) in SAVED {
                    code.mov(register, saved);
                }
                Scratch::BOTH.restore(code);
                code.jump_through(Slot::Answer);
            }
        }
        trap
    }

    /// The address of an instruction that makes a system call.
    pub fn syscall(&self) -> u64 {
        self.masked - SYSCALL_BYTES
    }

    pub fn holds(&self, address: u64) -> bool {
        (self.without_worker..=self.end).contains(&address)
    }

    pub fn is_dispatching(&self, address: u64) -> bool {
        self.dispatching.contains(&address)
    }

    /// Where a thread that is at `address` in the trap has been told to go on, if it has been.
    pub fn answer(&self, address: u64, data: Data) -> Option<u64> {
        Some(data.get(Slot::Answer)).filter(|it| address >= self.saved && *it != 0)
    }

    /// Gives a thread that is in the trap the program's registers again, but for `rip`. Returns the
    /// program's signal mask, if the trap has replaced it.
    pub fn undo(&self, registers: &mut Registers, data: Data) -> Option<u64> {
        restore_scratch(data, registers);
        if registers.rip >= self.saved {
            for (saved, register) in SAVED {
                *register.of(registers) = saved.get(data);
            }
        }
        registers.orig_rax = u64::MAX;
        (registers.rip >= self.masked).then(|| data.get(Slot::ProgramMask))
    }
}

/// Calls `rt_sigprocmask` with the masks that `rsi` and `rdx` point at.
fn change_mask(code: &mut Assembler, how: i32) {
    code.mov_constant(Gpr::RDI, how as u64);
    code.mov_constant(Gpr::R10, size_of::<u64>() as u64);
    call_kernel(code, libc::SYS_rt_sigprocmask);
}

fn call_kernel(code: &mut Assembler, number: libc::c_long) {
    code.mov_constant(Gpr::RAX, number as u64);
    code.syscall();
}

/// Goes to the worker's answer, or falls through.
fn ask(code: &mut Assembler) {
    // An exchange is ordered with the load after it.
    code.mov_constant(Gpr::RCX, 1);
    code.exchange(Slot::Request, Gpr::RCX);
    code.mov(Gpr::RCX, Slot::IsHeard);
    let is_heard = code.jump_later_unless_rcx_is_zero();
    let is_unheard = code.jump_later();
    code.link(is_heard, code.here());
    code.lea(Gpr::RDI, Slot::Cpu);
    code.mov_constant(Gpr::RSI, 0);
    call_kernel(code, libc::SYS_getcpu);
    code.lea(Gpr::RDI, Slot::Request);
    code.mov_constant(Gpr::RSI, libc::FUTEX_WAKE as u64);
    code.mov_constant(Gpr::RDX, 1);
    code.mov_constant(Gpr::R10, 0);
    call_kernel(code, libc::SYS_futex);
    // A thread that sleeps is woken on another CPU, which is slow. So it first offers its own to the worker.
    code.mov_constant(Gpr::RSI, libc::FUTEX_WAIT as u64);
    for way_to_wait in [libc::SYS_sched_yield, libc::SYS_futex] {
        let start = code.here();
        code.mov(Gpr::RCX, Slot::Request);
        let is_waiting = code.jump_later_unless_rcx_is_zero();
        let is_served = code.jump_later();
        code.link(is_waiting, code.here());
        call_kernel(code, way_to_wait);
        // What wakes the thread may have been meant for its last request.
        if way_to_wait == libc::SYS_futex {
            code.jump(start);
        }
        code.link(is_served, code.here());
    }
    code.mov(Gpr::RCX, Slot::Answer);
    let is_answered = code.jump_later_unless_rcx_is_zero();
    let is_refused = code.jump_later();

    // Code that another CPU has written may run only after a serializing instruction. `cpuid` would
    // leave a virtual machine.
    code.link(is_answered, code.here());
    code.store(Saved::Rip, Gpr::RCX);
    code.mov_code_segment(Gpr::RCX);
    code.store(Saved::CodeSegment, Gpr::RCX);
    code.mov_stack_segment(Gpr::RCX);
    code.store(Saved::StackSegment, Gpr::RCX);
    for (saved, register) in SAVED {
        code.mov(register, saved);
    }
    Scratch::BOTH.restore(code);
    code.lea(Gpr::RSP, Saved::Rsp);
    code.pushfq();
    code.lea(Gpr::RSP, Saved::Rip);
    code.iretq();

    code.link(is_unheard, code.here());
    code.link(is_refused, code.here());
}
