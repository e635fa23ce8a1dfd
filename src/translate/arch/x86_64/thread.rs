//! A stopped thread's registers, in terms that any architecture has.

use std::ffi::{c_int, c_long};

use super::assembler::SYSCALL_BYTES;
use super::registers::Registers;
use crate::translate::syscalls::Syscall;

/// The instruction that makes a system call.
pub(crate) const SYSCALL: [u8; SYSCALL_BYTES as usize] = [0x0f, 0x05];
/// How many bytes below the stack pointer belong to the program.
const RED_ZONE: u64 = 128;

/// What becomes of an interrupted call. The kernel keeps it where the result goes, and no program sees it.
#[derive(Clone, Copy)]
pub(crate) enum Restart {
    UnlessHandlerForbids = 512,
    Always = 513,
    UnlessHandlerRuns = 514,
    WithSavedState = 516,
}

pub(crate) trait ThreadState {
    fn instruction_pointer(&self) -> u64;
    fn set_instruction_pointer(&mut self, address: u64);
    fn stack_pointer(&self) -> u64;
    fn frame_pointer(&self) -> u64;
    fn is_64_bit(&self) -> bool;

    /// The call that the thread makes if it is at a [`SYSCALL`].
    fn next_call(&self) -> Syscall;
    /// The call that the thread is in or is coming out of, and its result so far.
    fn current_call(&self) -> Option<(Syscall, i64)>;
    fn set_arguments(&mut self, arguments: [u64; 6]);
    fn set_result(&mut self, result: i64);
    /// Has the thread make `call`, with the [`SYSCALL`] at `address`.
    fn prepare_call(&mut self, address: u64, call: Syscall);
    /// Moves a thread that is at a [`SYSCALL`] past it, as if the call had been made.
    fn skip_call(&mut self, result: i64);
    /// Changes which call the thread is taken to be coming out of.
    fn set_current_call(&mut self, number: Option<c_long>);

    /// An aligned address for that many bytes, where a signal's frame would go.
    fn below_stack(&self, bytes: u64) -> u64 {
        self.stack_pointer().wrapping_sub(RED_ZONE + bytes) & !7
    }

    /// Where the [`SYSCALL`] is, if the thread has just come out of one.
    fn previous_call_address(&self) -> u64 {
        (self.instruction_pointer()).wrapping_sub(SYSCALL_BYTES)
    }

    /// The call that the thread is coming out of, if its result is this error.
    fn call_that_failed(&self, errno: c_int) -> Option<c_long> {
        let (call, result) = self.current_call()?;
        (result == -i64::from(errno)).then_some(call.number)
    }

    /// Whether the thread is in a call that was interrupted, and that the kernel may make again.
    fn will_restart(&self) -> bool {
        use Restart::*;
        [
            UnlessHandlerForbids,
            Always,
            UnlessHandlerRuns,
            WithSavedState,
        ]
        .into_iter()
        .any(|code| self.call_that_failed(code as c_int).is_some())
    }

    fn restart(&mut self, when: Restart) {
        self.set_result(-(when as i64));
    }
}

impl ThreadState for Registers {
    fn instruction_pointer(&self) -> u64 {
        self.rip
    }

    fn set_instruction_pointer(&mut self, address: u64) {
        self.rip = address;
    }

    fn stack_pointer(&self) -> u64 {
        self.rsp
    }

    fn frame_pointer(&self) -> u64 {
        self.rbp
    }

    fn is_64_bit(&self) -> bool {
        const CODE_SEGMENT: u64 = 0x33;
        self.cs == CODE_SEGMENT
    }

    fn next_call(&self) -> Syscall {
        let arguments = [self.rdi, self.rsi, self.rdx, self.r10, self.r8, self.r9];
        Syscall::new(self.rax, arguments)
    }

    fn current_call(&self) -> Option<(Syscall, i64)> {
        let call = Syscall::new(self.orig_rax, self.next_call().arguments);
        (self.orig_rax.cast_signed() >= 0).then_some((call, self.rax.cast_signed()))
    }

    fn set_arguments(&mut self, arguments: [u64; 6]) {
        [self.rdi, self.rsi, self.rdx, self.r10, self.r8, self.r9] = arguments;
    }

    fn set_result(&mut self, result: i64) {
        self.rax = result.cast_unsigned();
    }

    fn prepare_call(&mut self, address: u64, call: Syscall) {
        (self.rip, self.rax) = (address, call.number.cast_unsigned());
        self.set_arguments(call.arguments);
        self.set_current_call(None);
    }

    fn skip_call(&mut self, result: i64) {
        self.rip += SYSCALL_BYTES;
        (self.rcx, self.r11) = (self.rip, self.eflags);
        self.set_result(result);
    }

    fn set_current_call(&mut self, number: Option<c_long>) {
        self.orig_rax = number.unwrap_or(-1).cast_unsigned();
    }
}
