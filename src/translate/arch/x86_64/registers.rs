//! A thread's registers, and the slots in which generated code puts some of them aside.

use crate::translate::layout::{Data, Layout, Slot};
use crate::translate::syscalls::Syscall;

pub(crate) type Registers = libc::user_regs_struct;

/// A general-purpose register, by its number in an encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Gpr(pub u8);

impl Gpr {
    pub const RAX: Self = Self(0);
    pub const RCX: Self = Self(1);
    pub const RDX: Self = Self(2);
    pub const RSP: Self = Self(4);
    pub const RSI: Self = Self(6);
    pub const RDI: Self = Self(7);
    pub const R8: Self = Self(8);
    pub const R9: Self = Self(9);
    pub const R10: Self = Self(10);
    pub const R11: Self = Self(11);

    #[rustfmt::skip]
    pub fn of(self, all: &mut Registers) -> &mut u64 {
        let Registers { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, .. } = all;
        [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15][usize::from(self.0)]
    }
}

/// The slots from [`Slot::Registers`] on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Saved {
    Rcx,
    R11,
    /// A register that is borrowed for one instruction.
    Borrowed,
    Rax,
    Rdi,
    Rsi,
    Rdx,
    R10,
    R8,
    R9,
    /// These five are a frame for `iretq`.
    Rip,
    CodeSegment,
    Flags,
    Rsp,
    StackSegment,
}

const _: () = assert!((Saved::StackSegment as u8) < Slot::ChecksUntilSample as u8);

impl Saved {
    /// The system call that a thread which is in its trap is about to make.
    pub fn syscall(data: Data) -> Syscall {
        use Saved::*;
        let arguments = [Rdi, Rsi, Rdx, R10, R8, R9].map(|it| it.get(data));
        Syscall::new(Rax.get(data), arguments)
    }

    pub(super) fn address(self, layout: Layout) -> u64 {
        layout.slot(Slot::Registers) + 8 * self as u64
    }

    pub fn get(self, data: Data) -> u64 {
        data.word_at(self.address(data.layout)).get()
    }

    pub fn set(self, data: Data, value: u64) {
        data.word_at(self.address(data.layout)).set(value);
    }
}

/// Sends a stopped thread that has the program's registers to the generated code at `entrance`.
pub(crate) fn enter_with(data: Data, registers: &mut Registers, entrance: u64) {
    Saved::Rcx.set(data, registers.rcx);
    Saved::R11.set(data, registers.r11);
    registers.rip = entrance;
}

/// In the order in which a signal's context has them.
#[rustfmt::skip]
pub(crate) fn context_registers(all: &mut Registers) -> [&mut u64; 18] {
    let Registers { r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, eflags, .. } = all;
    [r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, eflags]
}

pub(super) fn restore_scratch(data: Data, registers: &mut Registers) {
    (registers.rcx, registers.r11) = (Saved::Rcx.get(data), Saved::R11.get(data));
}
