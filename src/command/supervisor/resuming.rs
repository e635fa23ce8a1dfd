//! Taking a stopped thread out of its cache, and sending it on from the program's registers.

use std::ffi::c_int;

use super::state::{Halt, Phase, Supervisor, Syscall, Thread};
use crate::command::cache::Need;
use crate::command::pose;
use crate::command::types::Obstacle;
use crate::sys::trace::{Event, Registers, Resume, Tracee, mask_of};
use crate::translate::fragment::Refusal;

/// The signals that an instruction raises. The kernel forgets the handler of one that is blocked.
pub(super) const SYNCHRONOUS: [c_int; 5] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
];

/// Whether a thread goes on being traced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Stays,
    /// It has the program's registers, and nothing more of it is to be counted.
    Leaves,
}

impl Supervisor {
    /// Resumes a thread in the copy of the code at `rip`.
    pub(super) fn go_on(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        mut registers: Registers,
        mut need: Need,
    ) -> Result<Fate, Halt> {
        if thread.is_leaving {
            id.set_registers(&registers)?;
            return Ok(Fate::Leaves);
        }
        let phase = loop {
            match self.next_phase(id, thread, &mut registers, need) {
                Ok(Some(phase)) => break Ok(phase),
                Ok(None) => need = Need::Start,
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
        need: Need,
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
            cache.provide(address, need, surroundings)
        });
        let holds = |expected: &[u8]| {
            let mut bytes = vec![0; expected.len()];
            thread.space.borrow().memory.read(address, &mut bytes) && bytes == expected
        };
        match provided {
            Ok(copy) => {
                thread.cache().segment.save_scratch(registers);
                registers.rip = copy;
                Ok(Some(Phase::InCache))
            }
            Err(Refusal::RestartableSequence) => Err(Obstacle::RestartableSequence),
            Err(Refusal::Untranslatable) if self.is_posing && pose::answer(registers, holds) => {
                self.count_in_place(id, thread, address, false);
                Ok(None)
            }
            // It traps, faults or branches in a way of its own. In place, it does so with its own address.
            Err(Refusal::Untranslatable | Refusal::Unreadable) => {
                Ok(Some(Phase::Stepping(address)))
            }
        }
    }

    /// Gives a thread that has stopped in its cache the program's registers, and returns them.
    ///
    /// Between two instructions of the program there may be some of the translator's own. The thread
    /// is stepped through those. If it meets a fault there, it will meet it again later.
    pub(super) fn leave_cache(
        &mut self,
        id: Tracee,
        thread: &Thread,
        mut has_faulted: bool,
    ) -> Result<Registers, Halt> {
        let cache = &mut thread.cache();
        let mut registers = id.registers()?;
        if cache.leave_copy(&mut registers, has_faulted) {
            return Ok(registers);
        }
        let mut errand = self.tracer.errand(id, !mask_of(&SYNCHRONOUS))?;
        // The breakpoint's signal is still to come, and must not reach the program.
        let mut must_step = cache.has_trapped(registers.rip);
        let left = loop {
            if !must_step && let Some(trapped) = cache.leave_trap(&mut registers) {
                let mask = trapped.mask;
                cache.abandon(trapped);
                break Ok(mask);
            }
            let event = errand.run(Resume::Step)?;
            (must_step, has_faulted) = (false, event != Event::Signal(libc::SIGTRAP));
            registers = id.registers()?;
            if has_faulted && cache.divert(&mut registers) {
                id.set_registers(&registers)?;
            } else if cache.leave_copy(&mut registers, has_faulted) {
                break Ok(None);
            } else if has_faulted {
                break Err(Obstacle::CodeVanished);
            }
        };
        errand.end()?;
        if let Some(mask) = left? {
            id.set_mask(mask)?;
        }
        Ok(registers)
    }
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
