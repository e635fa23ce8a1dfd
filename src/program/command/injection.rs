//! Having a stopped thread make system calls that its program knows nothing of.

use std::ffi::{c_int, c_long};

use super::tracer::Tracer;
use crate::sys::Errno;
use crate::sys::trace::{Mask, Resume, TraceEvent, Tracee, UserRegs};
use crate::translate::arch::{SYSCALL, ThreadState};
use crate::translate::syscalls::Syscall;

/// While it lasts, a thread takes none of the signals that are meant for the program.
pub(super) struct Injection<'a> {
    tracer: &'a mut Tracer,
    pub thread: Tracee,
    pub registers: UserRegs,
    /// Where a [`SYSCALL`] is.
    instruction: u64,
    /// Signals that were sent to the thread and could not be blocked. They are sent again afterwards.
    held: Vec<c_int>,
}

impl Tracer {
    /// Resumes a thread until it stops at a system call or for a signal that it raised itself. It must
    /// not be in a call such as `sigsuspend` that has replaced its mask.
    pub fn run_masked(&mut self, thread: Tracee, blocked: Mask, how: Resume) -> Result<(), Errno> {
        self.with_mask(thread, blocked, 0, |it| it.run(how).map(drop))
    }

    /// Lets `work` make calls with the [`SYSCALL`] at `instruction`, and leaves the registers as they were.
    pub fn inject<T>(
        &mut self,
        thread: Tracee,
        instruction: u64,
        work: impl FnOnce(&mut Injection) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        self.with_mask(thread, !0, instruction, |injection| {
            let result = work(injection);
            thread.set_registers(&injection.registers).and(result)
        })
    }

    /// The same for a thread that has no cache yet. It must be new, unless an `instruction` is known.
    pub fn inject_without_cache<T>(
        &mut self,
        thread: Tracee,
        instruction: Option<u64>,
        work: impl FnOnce(&mut Injection) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        if let Some(instruction) = instruction {
            return self.inject(thread, instruction, work);
        }
        let registers = thread.registers()?;
        // A new thread has just come out of a call. A new program has not, but has no other thread.
        let previous = registers.previous_call_address();
        if (thread.peek(previous)).is_ok_and(|word| word.to_le_bytes().starts_with(&SYSCALL)) {
            return self.inject(thread, previous, work);
        }
        let (address, mut patch) = (registers.instruction_pointer() & !7, [0; 8]);
        patch[..SYSCALL.len()].copy_from_slice(&SYSCALL);
        let replaced = thread.peek(address)?;
        thread.poke(address, u64::from_le_bytes(patch))?;
        let result = self.inject(thread, address, work);
        thread.poke(address, replaced).and(result)
    }

    fn with_mask<T>(
        &mut self,
        thread: Tracee,
        blocked: Mask,
        instruction: u64,
        work: impl FnOnce(&mut Injection) -> Result<T, Errno>,
    ) -> Result<T, Errno> {
        let (mask, registers) = (thread.mask()?, thread.registers()?);
        thread.set_mask(blocked)?;
        let mut injection = Injection {
            tracer: self,
            thread,
            registers,
            instruction,
            held: Vec::new(),
        };
        let result = work(&mut injection);
        thread.set_mask(mask)?;
        (injection.held.iter()).try_for_each(|signal| thread.send(*signal))?;
        result
    }
}

impl Injection<'_> {
    pub fn call<const N: usize>(&mut self, number: c_long, given: [u64; N]) -> Result<u64, Errno> {
        let arguments = std::array::from_fn(|at| given.get(at).copied().unwrap_or(0));
        let mut registers = self.registers;
        registers.prepare_call(self.instruction, Syscall { number, arguments });
        self.thread.set_registers(&registers)?;
        for _start_and_end in 0..2 {
            // A sandbox may answer with a signal.
            if self.run(Resume::ToSyscall)? != TraceEvent::Syscall {
                return Err(Errno(libc::EPERM));
            }
        }
        let (_, result) = (self.thread.registers()?.current_call()).ok_or(Errno(libc::EPERM))?;
        u64::try_from(result).map_err(|_| Errno(-result as i32))
    }

    fn run(&mut self, how: Resume) -> Result<TraceEvent, Errno> {
        let mut passed_on = None;
        loop {
            self.thread.resume(how, passed_on.take())?;
            match self.tracer.next_of(self.thread)? {
                // Sent again later, it could overtake its SIGCONT.
                TraceEvent::Signal(libc::SIGSTOP) => passed_on = Some(libc::SIGSTOP),
                TraceEvent::Signal(signal) if self.thread.signal_info()?.code() <= 0 => {
                    self.held.push(signal)
                }
                TraceEvent::Paused | TraceEvent::Suspended(_) => self.tracer.owe_pause(self.thread),
                event => return Ok(event),
            }
        }
    }
}
