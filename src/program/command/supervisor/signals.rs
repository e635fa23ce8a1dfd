//! A thread that has stopped for a signal: its trap, the end of a step, or one for the program.

use std::ffi::c_int;

use super::resuming::{Fate, SYNCHRONOUS, recover};
use super::state::{Halt, Phase, Supervisor, Thread};
use crate::program::command::clock::Clock;
use crate::program::command::process;
use crate::sys::trace::{Registers, Resume, Tracee};
use crate::translate::cache::{Exit, Position};
use crate::translate::weights::Class;

impl Supervisor {
    pub(super) fn on_signal(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        signal: c_int,
    ) -> Result<Fate, Halt> {
        let stopped = id.registers()?;
        let has_trapped = thread.cache().has_trapped(stopped.rip);
        if has_trapped && signal == libc::SIGTRAP {
            return self.on_trap(id, thread, stopped);
        }
        let mut info = id.signal_info()?;
        // The routine that reads the clock has met a bad pointer, which the kernel must refuse.
        if info.is_fault() && thread.cache().is_reading_clock(stopped.rip) {
            return self.on_trap(id, thread, stopped);
        }
        self.clock.iter_mut().for_each(Clock::catch_up);
        let is_own_doing = SYNCHRONOUS.contains(&signal) && info.code() > 0;
        // The breakpoint instruction has a code of its own.
        let is_end_of_step =
            is_own_doing && signal == libc::SIGTRAP && info.code() != libc::SI_KERNEL;
        match thread.phase {
            Phase::Stepping(address) if is_end_of_step || stopped.rip != address => {
                self.count_in_place(id, thread, address, Class::Jump);
                thread.phase = Phase::EnteringHandler;
                if is_end_of_step {
                    return self.go_on(id, thread, stopped, None);
                }
            }
            Phase::EnteringHandler if is_end_of_step => {
                return self.go_on(id, thread, stopped, None);
            }
            _ => {}
        }

        // With no handler, the program never sees the thread's registers. A core dump would.
        if !is_own_doing && !process::has_handler(id, signal) {
            id.resume(thread.phase.resumption(), Some(signal))?;
            return Ok(Fate::Stays);
        }
        if matches!(thread.phase, Phase::InCache) {
            let recovered = self.leave_cache(id, thread)?;
            if info.is_fault() && !recovered.was_in_instruction {
                return self.go_on(id, thread, recovered.registers, None);
            }
            id.set_registers(&recovered.registers)?;
            info.move_instruction(stopped.rip, recovered.registers.rip);
            id.set_signal_info(&info)?;
        }
        thread.phase = Phase::EnteringHandler;
        id.resume(Resume::Step, Some(signal))?;
        Ok(Fate::Stays)
    }

    /// The thread has come to code that has no copy, or to a system call that is watched.
    fn on_trap(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        stopped: Registers,
    ) -> Result<Fate, Halt> {
        let was_unheard = thread.cache().has_request();
        let recovered = recover(id, thread, stopped)?;
        match recovered.position {
            Position::InTrap(Exit::To(request)) => {
                let is_heard = self.listening.after_stop(id, was_unheard);
                thread.cache().set_heard(is_heard);
                self.go_on(id, thread, recovered.registers, Some(request))
            }
            Position::InTrap(Exit::Syscall(call)) => {
                self.before_syscall(id, thread, recovered.registers, call)
            }
            // Its answer came just after it had given up waiting.
            position => {
                thread.cache().leave(position);
                self.go_on(id, thread, recovered.registers, None)
            }
        }
    }
}
