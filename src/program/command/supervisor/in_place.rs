//! The start and the end of a system call that a thread makes at the program's own address.

use std::mem;
use std::path::Path;
use std::time::Instant;

use super::resuming::Fate;
use super::spaces::CodeRemap;
use super::state::{CallPurpose, Halt, InPlaceCall, Phase, Supervisor, Thread};
use super::waits;
use crate::program::command::injection::Injection;
use crate::program::command::memory::WriteTarget;
use crate::program::command::process;
use crate::program::command::types::GapCause;
use crate::sys::trace::{Resume, TraceEvent, Tracee, UserRegs};
use crate::translate::arch::ThreadState;
use crate::translate::weights::Class;

impl Supervisor {
    pub(super) fn on_syscall(&mut self, id: Tracee, thread: &mut Thread) -> Result<Fate, Halt> {
        if self.pacing.is_deferring(id) {
            let registers = id.registers()?;
            if !thread.cache().is_in_trap(registers.instruction_pointer()) {
                self.pacing.release_at_call(id, &registers)?;
            }
            // This stop may have taken the place of the pause that ended the call.
            if matches!(thread.phase, Phase::InCache) && waits::is_cut_short(id, &registers) {
                let registers = self.leave_cache(id, thread)?.registers;
                return self.carry_on(id, thread, registers);
            }
        }
        if let Phase::Syscall(call) = &mut thread.phase
            && let CallPurpose::Spawned(head_start) = &mut call.purpose
        {
            let child = self.threads.get(&head_start.child);
            if !head_start.is_over(child.is_some_and(|it| it.cache().is_asking())) {
                self.tracer.postpone(id, TraceEvent::Syscall);
                return Ok(Fate::Stays);
            }
        }
        match &mut thread.phase {
            Phase::Syscall(call) => match mem::replace(&mut call.has_begun, true) {
                false => self.begin_call(id, thread),
                true => self.end_call(id, thread),
            },
            _ => self.resume(id, thread, None),
        }
    }

    fn begin_call(&mut self, id: Tracee, thread: &mut Thread) -> Result<Fate, Halt> {
        self.count_call(id, thread);
        // A wait must not keep a thread that is to be let go.
        if thread.is_leaving {
            return Ok(Fate::Leaves);
        }
        if !thread.tenure.has_cache {
            self.tracer.crowd.expect_less(id);
        }
        // A counting clock must be told of the program's own timeout.
        self.follow_call(id)?;
        if let Phase::Syscall(call) = &mut thread.phase
            && let CallPurpose::Wait(first_start) = &mut call.purpose
        {
            match *first_start {
                None => *first_start = Some(Instant::now()),
                Some(start) => {
                    let mut registers = id.registers()?;
                    let arguments = registers.next_call().arguments;
                    // The supervisor would wait for itself.
                    if thread
                        .memory
                        .lock()
                        .guard_of(waits::place_for_timeout(&registers))
                        .is_some()
                    {
                        thread.space.borrow_mut().close_guard(id);
                    }
                    call.original =
                        waits::shorten(id, &mut registers, start.elapsed()).and(Some(arguments));
                    id.set_registers(&registers)?;
                }
            }
        }
        self.resume(id, thread, None)
    }

    /// Counts the thread's call, unless that has been done.
    pub(super) fn count_call(&mut self, id: Tracee, thread: &mut Thread) {
        if let Phase::Syscall(call) = &mut thread.phase
            && let Some(address) = call.uncounted.take()
        {
            self.count_in_place(id, thread, address, Class::Syscall);
        }
    }

    fn end_call(&mut self, id: Tracee, thread: &mut Thread) -> Result<Fate, Halt> {
        if self.follow_call(id)? {
            return Ok(Fate::Stays);
        }
        let mut registers = id.registers()?;
        let Phase::Syscall(call) = &mut thread.phase else {
            return self.go_on(id, thread, registers, None);
        };
        if let Some(arguments) = call.original.take() {
            registers.set_arguments(arguments);
        }
        match call.purpose {
            CallPurpose::Transfer { number, done } => {
                waits::finish_transfer(&mut registers, number, done);
                // If a signal has cut it short again, that signal's stop decides.
                if waits::is_cut_short(id, &registers) && !process::has_pending_signal(id) {
                    return self.carry_on(id, thread, registers);
                }
            }
            CallPurpose::Wait(_) => self.restart_if_interrupted(id, &mut registers),
            _ => {}
        }
        if registers.will_restart() && !thread.is_leaving {
            call.has_begun = false;
            return self.resume_with(id, thread, &registers);
        }
        let purpose = mem::take(&mut call.purpose);
        self.notice_outcome(id, thread, &registers, purpose)?;
        self.go_on(id, thread, registers, None)
    }

    fn notice_outcome(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        registers: &UserRegs,
        purpose: CallPurpose,
    ) -> Result<(), Halt> {
        match (purpose, registers.current_call()) {
            (CallPurpose::Remap(remap), call) => {
                let has_succeeded = call.is_some_and(|(_, result)| result == 0);
                self.notice_remap(id, thread, &remap, has_succeeded)?;
            }
            (CallPurpose::Open, Some((_, descriptor @ 0..))) => {
                if let Some(writer) = WriteTarget::of_descriptor(id, descriptor as i32) {
                    self.notice_writer(id, thread, writer);
                }
            }
            (CallPurpose::ReadRandom(file), Some((call, length @ 1..))) => {
                thread.set_user_dispatch(id, false)?;
                let instruction = thread.cache().syscall_instruction();
                let refill =
                    |calls: &mut Injection| file.refill(calls, &call, length.cast_unsigned());
                // The bytes that are there serve if this fails.
                let _ = self.tracer.inject(id, instruction, refill);
            }
            (CallPurpose::SetUserDispatch, _) => {
                thread.dispatch = id.user_dispatch()?;
                self.watch_calls(thread);
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn notice_remap(
        &mut self,
        id: Tracee,
        thread: &Thread,
        remap: &CodeRemap,
        has_succeeded: bool,
    ) -> Result<(), GapCause> {
        let written = &mut self.written_files;
        let noticed = (thread.space.borrow()).notice_remap(id, remap, has_succeeded, written);
        noticed.map_err(|error| GapCause::Unreadable(error.into()))?;
        if thread.memory().notice_generated_code() {
            self.watch_calls_of_space(thread);
        }
        Ok(())
    }

    /// Call it before a thread changes the length of a file.
    pub(super) fn notice_truncation(&mut self, id: Tracee, thread: &Thread, path: &Path) {
        if let Some(writer) = WriteTarget::of_path(path) {
            self.notice_writer(id, thread, writer);
        }
    }

    /// From now on, the code that `writer` can change is checked each time it runs.
    fn notice_writer(&mut self, id: Tracee, thread: &Thread, writer: WriteTarget) {
        self.written_files.note(writer);
        let others = self.threads.iter().map(|(id, it)| (*id, it));
        for (member, Thread { space, .. }) in others.chain([(id, thread)]) {
            if let WriteTarget::Memory = writer {
                space.borrow_mut().close_guard(id);
            }
            (space.borrow()).notice_writer(id, member, writer, &self.written_files);
        }
    }

    fn restart_if_interrupted(&mut self, id: Tracee, registers: &mut UserRegs) {
        // The kernel restarts a call only on its way to a signal or a pause.
        if waits::restart_if_interrupted(registers) {
            self.tracer.owe_pause(id);
        }
    }

    /// Sends a thread on that has the program's registers, and whose call tracing may have cut short.
    pub(super) fn carry_on(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        mut registers: UserRegs,
    ) -> Result<Fate, Halt> {
        let Some((rest, purpose)) =
            waits::rest_of_transfer(id, &registers).filter(|_| !thread.is_leaving)
        else {
            self.restart_if_interrupted(id, &mut registers);
            return self.go_on(id, thread, registers, None);
        };
        thread.phase = Phase::Syscall(InPlaceCall {
            uncounted: None,
            has_begun: true,
            purpose,
            original: Some(registers.next_call().arguments),
        });
        registers.prepare_call(registers.previous_call_address(), rest);
        id.set_registers(&registers)?;
        // No handler may see these registers.
        self.tracer.run_masked(id, !0, Resume::ToSyscall)?;
        self.tracer.repay_pause(id)?;
        self.resume(id, thread, None)
    }
}
