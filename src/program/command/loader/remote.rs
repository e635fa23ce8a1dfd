//! Having a stopped thread make system calls that its program knows nothing of.

use std::ffi::c_long;

use crate::program::command::errand::Errand;
use crate::program::command::tracer::Tracer;
use crate::sys::Errno;
use crate::sys::trace::{Event, Registers, Resume, Tracee};

/// The two bytes of `syscall`, as the low end of a word.
const SYSCALL: u16 = 0x050f;

pub(super) struct RemoteCalls<'a> {
    errand: Errand<'a>,
    thread: Tracee,
    registers: Registers,
    /// Where a `syscall` instruction is.
    instruction: u64,
    /// What was there, if it had to be written.
    replaced: Option<u64>,
}

impl<'a> RemoteCalls<'a> {
    pub fn begin(tracer: &'a mut Tracer, thread: Tracee) -> Result<Self, Errno> {
        let registers = thread.registers()?;
        // A new thread has just come out of one. A new program has not, but has no other thread.
        let previous = registers.rip.wrapping_sub(2);
        let (instruction, replaced) = match thread.peek(previous) {
            Ok(word) if word as u16 == SYSCALL => (previous, None),
            _ => {
                let aligned = registers.rip & !7;
                let word = thread.peek(aligned)?;
                thread.poke(aligned, SYSCALL.into())?;
                (aligned, Some(word))
            }
        };
        Ok(Self {
            errand: tracer.errand(thread, !0)?,
            thread,
            registers,
            instruction,
            replaced,
        })
    }

    pub fn call(&mut self, number: c_long, [rdi, rsi, rdx]: [u64; 3]) -> Result<u64, Errno> {
        self.thread.set_registers(&Registers {
            rip: self.instruction,
            rax: number as u64,
            orig_rax: u64::MAX,
            rdi,
            rsi,
            rdx,
            ..self.registers
        })?;
        for _start_and_end in 0..2 {
            // A sandbox may answer with a signal.
            if self.errand.run(Resume::ToSyscall)? != Event::Syscall {
                return Err(Errno(libc::EPERM));
            }
        }
        let result = self.thread.registers()?.rax.cast_signed();
        u64::try_from(result).map_err(|_| Errno(-result as i32))
    }

    pub fn end(self) -> Result<(), Errno> {
        if let Some(word) = self.replaced {
            self.thread.poke(self.instruction, word)?;
        }
        self.thread.set_registers(&self.registers)?;
        self.errand.end()
    }
}
