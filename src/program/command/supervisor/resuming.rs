//! Taking a stopped thread out of its cache, and sending it on from the program's registers.

use std::ffi::c_int;

use super::spaces::CodeRemap;
use super::state::{CallPurpose, Halt, InPlaceCall, Phase, Supervisor, Thread, TrappedRead};
use crate::program::command::cache::Stop;
use crate::program::command::types::GapCause;
use crate::sys::Errno;
use crate::sys::trace::{Resume, Tracee, UserRegs, mask_of};
use crate::translate::arch::{ThreadState, Transfer, class_in_place, enter_with, pose};
use crate::translate::cache::{CodeRequest, Exit, Position, Recovered};
use crate::translate::host::NoCopy;
use crate::translate::syscalls::Syscall;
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
    Reads(Box<TrappedRead>),
    /// It has the program's registers, and nothing more of it is to be counted.
    Leaves,
}

impl Supervisor {
    /// Resumes a thread in the copy of the code that it is at. `request` is what it has trapped for, if it
    /// has not left its cache.
    pub(super) fn go_on(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        mut registers: UserRegs,
        mut request: Option<CodeRequest>,
    ) -> Result<Fate, Halt> {
        if thread.is_leaving {
            if let Some(request) = request {
                thread.cache().leave(Position::InTrap(Exit::To(request)));
            }
            id.set_registers(&registers)?;
            return Ok(Fate::Leaves);
        }
        thread.set_user_dispatch(id, false)?;
        if !thread.tenure.has_cache {
            id.set_registers(&registers)?;
            if !self.borrow_cache(id, thread)? {
                thread.phase = Phase::AwaitingCache;
                return Ok(Fate::Stays);
            }
        }
        let phase = loop {
            match self.next_phase(id, thread, &mut registers, request.take()) {
                Ok(Some(phase)) => break Ok(phase),
                Ok(None) => {}
                Err(obstacle) => break Err(obstacle),
            }
        };
        thread.phase = match phase {
            Ok(phase) => phase,
            Err(obstacle) => {
                id.set_registers(&registers)?;
                return Err(obstacle.into());
            }
        };
        match thread.phase {
            Phase::Stepping(_, Class::Syscall) => {
                self.before_uncopied_syscall(id, thread, registers)
            }
            _ => self.resume_with(id, thread, &registers),
        }
    }

    /// Gives a thread registers that suit its phase, and resumes it.
    pub(super) fn resume_with(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        registers: &UserRegs,
    ) -> Result<Fate, Halt> {
        id.set_registers(registers)?;
        thread.resumed_at = registers.instruction_pointer();
        self.tracer.repay_pause(id)?;
        self.resume(id, thread, None)
    }

    /// Lets a thread run as far as its phase allows.
    pub(super) fn resume(
        &self,
        id: Tracee,
        thread: &Thread,
        signal: Option<c_int>,
    ) -> Result<Fate, Halt> {
        let how = match thread.phase {
            Phase::InCache if !self.pacing.is_deferring(id) => Resume::Continue,
            Phase::InCache | Phase::Syscall(_) => Resume::ToSyscall,
            Phase::Stepping(..) | Phase::EnteringHandler | Phase::AwaitingCache => Resume::Step,
        };
        thread.set_user_dispatch(id, !matches!(thread.phase, Phase::InCache))?;
        id.resume(how, signal)?;
        Ok(Fate::Stays)
    }

    /// `None` if an instruction was done for the thread, and the next has to be looked at.
    fn next_phase(
        &mut self,
        id: Tracee,
        thread: &Thread,
        registers: &mut UserRegs,
        request: Option<CodeRequest>,
    ) -> Result<Option<Phase>, GapCause> {
        let address = registers.instruction_pointer();
        if !registers.is_64_bit() {
            return Err(GapCause::Not64Bit);
        } else if registers.will_restart() {
            // The kernel is about to move the thread back by one instruction, so that must be the original.
            return Ok(Some(Phase::Syscall(InPlaceCall {
                purpose: CallPurpose::Wait(None),
                ..InPlaceCall::default()
            })));
        }
        // A stack can grow into new code with no system call.
        if thread.memory().trust_at(address).is_none() {
            let read = thread.memory().read_mappings(id, &self.written_files);
            read.map_err(|error| GapCause::Unreadable(error.into()))?;
        }
        if !thread.space.borrow().is_past_guarding && thread.memory().has_guardable_code() {
            self.open_guard(id, thread);
        }
        let stop = Stop {
            thread: id,
            tracer: &mut self.tracer,
            executions: &mut self.outcome.executions,
        };
        let provided =
            (thread.cache()).provide(request.unwrap_or(CodeRequest::start(address)), stop);
        if request.is_none() {
            let transfer = match thread.phase {
                Phase::EnteringHandler => Transfer::Call,
                _ => Transfer::Return,
            };
            (thread.cache()).note_arrival(transfer, address, registers.stack_pointer());
        }
        let bytes = || thread.memory().read_padded(address);
        match provided {
            Ok(copy) => {
                enter_with(thread.cache().data(), registers, copy);
                Ok(Some(Phase::InCache))
            }
            Err(NoCopy::RestartableSequence) => Err(GapCause::RestartableSequence),
            Err(NoCopy::NoMemory) => Err(GapCause::NoCache(Errno(libc::ENOMEM))),
            Err(NoCopy::Untranslatable) if self.is_posing && pose::answer(registers, &bytes()) => {
                self.count_in_place(id, thread, address, Class::Plain);
                Ok(None)
            }
            // It traps, faults or branches in a way of its own. In place, it does so with its own address.
            Err(NoCopy::Untranslatable | NoCopy::Unreadable) => {
                Ok(Some(Phase::Stepping(address, class_in_place(&bytes()))))
            }
        }
    }

    /// Takes a thread that has stopped in its cache out of it, and finds the program's registers.
    pub(super) fn leave_cache(&mut self, id: Tracee, thread: &Thread) -> Result<Recovered, Halt> {
        let registers = id.registers()?;
        // The breakpoint's signal is still to come, and must not reach the program.
        if thread.cache().has_trapped(registers.instruction_pointer()) {
            (self.tracer).run_masked(id, !mask_of(&SYNCHRONOUS), Resume::Step)?;
        }
        let recovered = self.recover(id, thread, registers)?;
        thread.cache().leave(recovered.position);
        Ok(recovered)
    }

    /// Finds the program's registers, puts its signal mask back, and catches up with its last `mprotect`.
    pub(super) fn recover(
        &mut self,
        id: Tracee,
        thread: &Thread,
        registers: UserRegs,
    ) -> Result<Recovered, Halt> {
        let recovered = thread
            .cache()
            .recover(id, registers)
            .ok_or(GapCause::Lost)?;
        recovered.mask.map_or(Ok(()), |mask| id.set_mask(mask))?;
        let made = recovered.registers.next_call();
        let call = Syscall::mprotect(made.arguments);
        if matches!(recovered.position, Position::InTrap(Exit::To(it)) if it.follows_protection())
            && let Some(remap) = (call.remap()).and_then(|it| CodeRemap::of(&call, &it, &thread.memory()))
            // The result has taken the place of the number.
            && let Err(obstacle) = self.notice_remap(id, thread, &remap, made.number == 0)
        {
            id.set_registers(&recovered.registers)?;
            return Err(obstacle.into());
        }
        Ok(recovered)
    }
}
