//! A thread that has stopped for a signal: its trap, the end of a step, or one for the program.

use std::ffi::c_int;

use super::pacing::is_from_timer;
use super::resuming::{Fate, SYNCHRONOUS};
use super::state::{Halt, Phase, Supervisor, Thread};
use super::waits;
use crate::program::command::cache;
use crate::program::command::clock::Clock;
use crate::program::command::process::{self, Disposition};
use crate::program::command::types::GapCause;
use crate::sys::trace::{Tracee, UserRegs};
use crate::translate::arch::{Restart, ThreadState};
use crate::translate::cache::{CodeRequest, Exit, Position};
use crate::translate::weights::{Class, Quantities};

impl Supervisor {
    pub(super) fn on_signal(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        signal: c_int,
    ) -> Result<Fate, Halt> {
        let mut stopped = id.registers()?;
        let address = stopped.instruction_pointer();
        let has_trapped = thread.cache().has_trapped(address);
        if has_trapped && signal == libc::SIGTRAP {
            return self.on_trap(id, thread, stopped);
        }
        let mut info = id.signal_info()?;
        // The routine that reads the clock has met a bad pointer, which the kernel must refuse.
        if info.is_fault() && thread.cache().is_in_filter(address) {
            return self.on_trap(id, thread, stopped);
        }
        self.clock.iter_mut().for_each(Clock::catch_up);
        let is_own_doing = SYNCHRONOUS.contains(&signal) && info.code() > 0;
        // The breakpoint instruction has a code of its own.
        let is_end_of_step =
            is_own_doing && signal == libc::SIGTRAP && info.code() != libc::SI_KERNEL;
        match thread.phase {
            Phase::Stepping(start, class) if is_end_of_step || address != start => {
                // A string instruction stops after each round, and counts once.
                if address != start || class != Class::Plain {
                    self.count_in_place(id, thread, start, class);
                }
                thread.phase = Phase::EnteringHandler;
                if is_end_of_step {
                    let wanted = thread.cache().copies.counting().quantities;
                    if !Quantities::BY_CLASS.includes(wanted) {
                        self.note_gap_in(id, GapCause::NoProbes);
                    }
                    return self.go_on(id, thread, stopped, None);
                }
            }
            Phase::EnteringHandler if is_end_of_step => {
                stopped.set_current_call(None);
                return self.go_on(id, thread, stopped, None);
            }
            // User dispatch has turned the call into a signal.
            Phase::Syscall(_) if signal == libc::SIGSYS && info.code() > 0 => {
                self.count_call(id, thread)
            }
            _ => {}
        }

        // With no handler, the program never sees the thread's registers. A core dump would.
        let disposition = match is_own_doing {
            true => Disposition::Handles,
            false => process::disposition(id, signal),
        };
        let is_ignored = disposition == Disposition::Ignores;
        let is_in_cache = matches!(thread.phase, Phase::InCache);
        if is_ignored {
            self.expect_ignored_signals(thread);
            if is_in_cache && waits::is_cut_short(id, &stopped) {
                let registers = self.leave_cache(id, thread)?.registers;
                return self.carry_on(id, thread, registers);
            }
        }
        // A handler must interrupt the call that it finds.
        let may_wait = is_ignored || stopped.current_call().is_none();
        let has_not_moved = std::mem::replace(&mut thread.resumed_at, address) == address;
        if may_wait && has_not_moved && is_from_timer(signal, info.code()) {
            self.pacing.defer(id, signal)?;
        } else if disposition == Disposition::Handles {
            if is_in_cache {
                let recovered = self.leave_cache(id, thread)?;
                stopped = recovered.registers;
                if info.is_fault() && !recovered.was_in_instruction {
                    return self.go_on(id, thread, stopped, None);
                }
                info.move_instruction(address, stopped.instruction_pointer());
                id.set_signal_info(&info)?;
            }
            // Only the wait for fixed bytes can be interrupted.
            if stopped.call_that_failed(Restart::UnlessHandlerForbids as c_int)
                == Some(libc::SYS_getrandom)
                && self.fixes_random_files
            {
                stopped.restart(Restart::Always);
            }
            id.set_registers(&stopped)?;
            self.pacing.release(id)?;
            thread.phase = Phase::EnteringHandler;
        }
        self.resume(id, thread, Some(signal))
    }

    /// Call it when a thread has stopped for something that a worker could have done.
    pub(super) fn note_stop(&self, thread: &Thread) {
        // A thread that waits for its worker would pass for one that lets time go by.
        if !(self.clock.as_ref()).is_some_and(Clock::waits_for_busy_threads) {
            cache::note_stop(&thread.cache);
        }
    }

    /// The thread has come to code that has no copy, or to a system call that is watched.
    fn on_trap(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        stopped: UserRegs,
    ) -> Result<Fate, Halt> {
        let recovered = self.recover(id, thread, stopped)?;
        match recovered.position {
            Position::InTrap(Exit::To(request)) => {
                self.note_stop(thread);
                self.go_on(id, thread, recovered.registers, Some(request))
            }
            Position::InTrap(Exit::Syscall(call)) => {
                self.before_syscall(id, thread, recovered.registers, call)
            }
            // Its answer came just after it had given up waiting.
            Position::Before(instruction) => {
                let address = recovered.registers.instruction_pointer();
                let request = CodeRequest::resume(address, instruction);
                self.go_on(id, thread, recovered.registers, Some(request))
            }
            Position::AfterSyscall => self.go_on(id, thread, recovered.registers, None),
        }
    }
}
