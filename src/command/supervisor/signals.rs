//! A thread that has stopped for a signal: its trap, the end of a step, or one for the program.

use std::ffi::c_int;

use super::resuming::{Fate, SYNCHRONOUS};
use super::state::{Halt, Phase, Supervisor, Thread};
use crate::command::cache::Need;
use crate::command::process;
use crate::sys::trace::{Registers, Resume, Tracee};

impl Supervisor {
    pub(super) fn on_signal(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        signal: c_int,
    ) -> Result<Fate, Halt> {
        let mut stopped = id.registers()?;
        let has_trapped = thread.cache().has_trapped(stopped.rip);
        if has_trapped && signal == libc::SIGTRAP {
            return self.on_trap(id, thread, stopped);
        }
        let mut info = id.signal_info()?;
        let is_own_doing = SYNCHRONOUS.contains(&signal) && info.code() > 0;
        // The breakpoint instruction has a code of its own.
        let is_end_of_step =
            is_own_doing && signal == libc::SIGTRAP && info.code() != libc::SI_KERNEL;
        let may_divert = is_own_doing && signal == libc::SIGSEGV;
        if may_divert && thread.cache().divert(&mut stopped) {
            id.set_registers(&stopped)?;
            id.resume(Resume::Continue, None)?;
            return Ok(Fate::Stays);
        }
        match thread.phase {
            Phase::Stepping(address) if is_end_of_step || stopped.rip != address => {
                self.count_in_place(id, thread, address, true);
                thread.phase = Phase::EnteringHandler;
                if is_end_of_step {
                    return self.go_on(id, thread, stopped, Need::Start);
                }
            }
            Phase::EnteringHandler if is_end_of_step => {
                return self.go_on(id, thread, stopped, Need::Start);
            }
            _ => {}
        }

        // With no handler, the program never sees the thread's registers. A core dump would.
        if !is_own_doing && !process::has_handler(id, signal) {
            id.resume(thread.phase.resumption(), Some(signal))?;
            return Ok(Fate::Stays);
        }
        if matches!(thread.phase, Phase::InCache) {
            let registers = self.leave_cache(id, thread, is_own_doing)?;
            id.set_registers(&registers)?;
            if is_own_doing {
                info.move_instruction(stopped.rip, registers.rip);
            }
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
        mut registers: Registers,
    ) -> Result<Fate, Halt> {
        let trapped = thread.cache().leave_trap(&mut registers);
        let Some(trapped) = trapped else {
            return Ok(Fate::Stays);
        };
        trapped.mask.map_or(Ok(()), |mask| id.set_mask(mask))?;
        match trapped.need() {
            Some(need) => {
                let is_heard = self.listening.after_stop(id, trapped.was_unheard);
                thread.cache().segment.set_heard(is_heard);
                self.go_on(id, thread, registers, need)
            }
            None => self.before_syscall(id, thread, registers, trapped),
        }
    }
}
