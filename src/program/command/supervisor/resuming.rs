//! Taking a stopped thread out of its cache, and sending it on from the program's registers.

use std::ffi::c_int;

use super::state::{Halt, Phase, Read, Supervisor, Syscall, Thread};
use crate::program::command::types::Obstacle;
use crate::sys::Errno;
use crate::sys::trace::{Registers, Resume, Tracee, mask_of};
use crate::translate::arch::enter_with;
use crate::translate::arch::pose;
use crate::translate::cache::{Exit, Position, Recovered, Request};
use crate::translate::host::NoCopy;
use crate::translate::weights::Class;

/// The signals that an instruction raises. The kernel forgets the handler of one that is blocked.
pub(super) const SYNCHRONOUS: [c_int; 5] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
];

/// Whether a thread goes on being traced.
pub(super) enum Fate {
    Stays,
    /// It stays, and is still stopped for this read of a clock.
    Reads(Box<Read>),
    /// It has the program's registers, and nothing more of it is to be counted.
    Leaves,
}

impl Supervisor {
    /// Resumes a thread in the copy of the code at `rip`. `request` is what it has trapped for, if it
    /// has not left its cache.
    pub(super) fn go_on(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        mut registers: Registers,
        mut request: Option<Request>,
    ) -> Result<Fate, Halt> {
        if thread.is_leaving {
            if let Some(request) = request {
                thread.cache().leave(Position::InTrap(Exit::To(request)));
            }
            id.set_registers(&registers)?;
            return Ok(Fate::Leaves);
        }
        let phase = loop {
            match self.next_phase(id, thread, &mut registers, request.take()) {
                Ok(Some(phase)) => break Ok(phase),
                Ok(None) => {}
                Err(obstacle) => break Err(obstacle),
            }
        };
        id.set_registers(&registers)?;
        thread.phase = phase?;
        self.tracer.repay_pause(id)?;
        id.resume(thread.phase.resumption(), None)?;
        Ok(Fate::Stays)
    }

    /// `None` if an instruction was done for the thread, and the next has to be looked at.
    fn next_phase(
        &mut self,
        id: Tracee,
        thread: &Thread,
        registers: &mut Registers,
        request: Option<Request>,
    ) -> Result<Option<Phase>, Obstacle> {
        let address = registers.rip;
        if !is_64_bit(registers) {
            return Err(Obstacle::Not64Bit);
        } else if will_restart(registers) {
            // The kernel is about to move `rip` back by one instruction, so that must be the original.
            return Ok(Some(Phase::Syscall(Syscall::default())));
        }
        let known = thread.space.borrow_mut().memory.look_for_code(id, address);
        known.map_err(|error| Obstacle::Unreadable(error.into()))?;
        let executions = &mut self.outcome.executions;
        let provided = thread.fill_cache(id, executions, self.is_posing, |cache, surroundings| {
            cache.provide(request.unwrap_or(Request::start(address)), surroundings)
        });
        let holds = |expected: &[u8]| {
            let mut bytes = vec![0; expected.len()];
            thread.space.borrow().memory.read(address, &mut bytes) && bytes == expected
        };
        match provided {
            Ok(copy) => {
                enter_with(thread.cache().data(), registers, copy);
                Ok(Some(Phase::InCache))
            }
            Err(NoCopy::RestartableSequence) => Err(Obstacle::RestartableSequence),
            Err(NoCopy::NoMemory) => Err(Obstacle::NoCache(Errno(libc::ENOMEM))),
            Err(NoCopy::Untranslatable) if self.is_posing && pose::answer(registers, holds) => {
                self.count_in_place(id, thread, address, Class::Plain);
                Ok(None)
            }
            // It traps, faults or branches in a way of its own. In place, it does so with its own address.
            Err(NoCopy::Untranslatable | NoCopy::Unreadable) => Ok(Some(Phase::Stepping(address))),
        }
    }

    /// Takes a thread that has stopped in its cache out of it, and finds the program's registers.
    pub(super) fn leave_cache(&mut self, id: Tracee, thread: &Thread) -> Result<Recovered, Halt> {
        let registers = id.registers()?;
        // The breakpoint's signal is still to come, and must not reach the program.
        if thread.cache().has_trapped(registers.rip) {
            let mut errand = self.tracer.errand(id, !mask_of(&SYNCHRONOUS))?;
            errand.run(Resume::Step)?;
            errand.end()?;
        }
        let recovered = recover(id, thread, registers)?;
        thread.cache().leave(recovered.position);
        Ok(recovered)
    }
}

/// Finds the program's registers, and puts its signal mask back.
pub(super) fn recover(
    id: Tracee,
    thread: &Thread,
    registers: Registers,
) -> Result<Recovered, Halt> {
    let recovered = thread
        .cache()
        .recover(id, registers)
        .ok_or(Obstacle::Lost)?;
    recovered.mask.map_or(Ok(()), |mask| id.set_mask(mask))?;
    Ok(recovered)
}

pub(super) fn is_64_bit(registers: &Registers) -> bool {
    const CODE_SEGMENT: u64 = 0x33;
    registers.cs == CODE_SEGMENT
}

/// Whether the thread is in a system call that was interrupted, and that the kernel may make again.
pub(super) fn will_restart(registers: &Registers) -> bool {
    /// ERESTARTSYS and its kin, which no program ever sees.
    const RESTART_CODES: [i64; 4] = [-512, -513, -514, -516];
    registers.orig_rax.cast_signed() >= 0 && RESTART_CODES.contains(&registers.rax.cast_signed())
}

/// Some calls, such as `epoll_wait`, fail when their thread is paused, although no signal came.
pub(super) fn restart_if_interrupted(registers: &mut Registers) {
    const UNLESS_A_HANDLER_RUNS: i64 = -514;
    if registers.orig_rax.cast_signed() >= 0
        && registers.rax.cast_signed() == -i64::from(libc::EINTR)
    {
        registers.rax = UNLESS_A_HANDLER_RUNS.cast_unsigned();
    }
}
