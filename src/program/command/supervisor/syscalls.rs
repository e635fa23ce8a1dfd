//! Deciding how each system call that the supervisor must know of is made.

use std::ffi::c_int;

use super::lending::SLEEPS;
use super::resuming::Fate;
use super::spaces::CodeRemap;
use super::state::{CallPurpose, Halt, InPlaceCall, Phase, Supervisor, Thread, TrappedRead};
use super::{guarding, waits};
use crate::program::command::clock::ClockRequest;
use crate::program::command::process;
use crate::program::command::random_files::{READS, RandomFile};
use crate::program::command::types::GapCause;
use crate::sys::trace::{TraceEvent, Tracee, UserRegs};
use crate::translate::arch::ThreadState;
use crate::translate::cache::{Exit, InstructionId, Position};
use crate::translate::syscalls::{CallEffect, Remap, Syscall};
use crate::translate::weights::Class;

/// How a watched call is to be made.
enum CallPlan {
    /// It is of no concern after all.
    InCache,
    InPlace(CallPurpose),
    /// It locks all memory, and must not find the cache there.
    WithoutCache,
    /// The thread asks again, once another has been let go.
    Later,
    /// Nothing of the thread comes after it, or nothing that can be counted.
    Last,
}

impl Supervisor {
    pub(super) fn before_syscall(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        mut registers: UserRegs,
        call: InstructionId,
    ) -> Result<Fate, Halt> {
        // This stop may have taken the place of the pause that the thread was asked for.
        let owes_pause = thread.is_leaving || thread.cache().must_be_left();
        let copy = thread.cache().copies.syscall_copy(call);
        let plan = match self.clock_request(id, &registers) {
            Some(_) if owes_pause => CallPlan::Later,
            Some(ClockRequest::Read { clock, into }) => {
                let read = TrappedRead {
                    clock,
                    into,
                    registers,
                    copy,
                };
                return Ok(Fate::Reads(Box::new(read)));
            }
            Some(ClockRequest::Wait(_)) => CallPlan::InPlace(CallPurpose::Wait(None)),
            request => match self.plan(id, thread, &registers.next_call()) {
                CallPlan::InCache if request.is_some() || thread.dispatch.is_some() => {
                    CallPlan::InPlace(CallPurpose::Other)
                }
                CallPlan::InCache if owes_pause => CallPlan::Later,
                plan => plan,
            },
        };
        if let CallPlan::InCache = plan {
            registers.set_instruction_pointer(copy);
            return self.resume_with(id, thread, &registers);
        }
        thread.cache().leave(Position::InTrap(Exit::Syscall(call)));
        match plan {
            CallPlan::Later => self.go_on(id, thread, registers, None),
            plan => self.make_in_place(id, thread, registers, plan),
        }
    }

    /// The thread has the program's registers, and is at a call that has no copy.
    pub(super) fn before_uncopied_syscall(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        registers: UserRegs,
    ) -> Result<Fate, Halt> {
        match self.plan(id, thread, &registers.next_call()) {
            CallPlan::Later => {
                id.set_registers(&registers)?;
                self.tracer.postpone(id, TraceEvent::Paused);
                Ok(Fate::Stays)
            }
            plan => self.make_in_place(id, thread, registers, plan),
        }
    }

    /// Follows any plan but `Later` for a thread that has the program's registers.
    fn make_in_place(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        mut registers: UserRegs,
        plan: CallPlan,
    ) -> Result<Fate, Halt> {
        let address = registers.instruction_pointer();
        let purpose = match plan {
            CallPlan::InPlace(purpose) => purpose,
            CallPlan::InCache | CallPlan::Later => CallPurpose::Other,
            CallPlan::Last => {
                self.count_in_place(id, thread, address, Class::Syscall);
                id.set_registers(&registers)?;
                return Ok(Fate::Leaves);
            }
            CallPlan::WithoutCache => {
                id.set_registers(&registers)?;
                let flags = registers.next_call().arguments[0];
                let result = thread.cache().lock_all_else(&mut self.tracer, id, flags);
                registers.skip_call(result.map_err(GapCause::NoCache)?);
                self.count_in_place(id, thread, address, Class::Syscall);
                return self.go_on(id, thread, registers, None);
            }
        };
        if matches!(purpose, CallPurpose::Wait(_)) && thread.tenure.will_lend() {
            thread.lend_cache();
        }
        thread.phase = Phase::Syscall(InPlaceCall {
            uncounted: Some(address),
            purpose,
            ..InPlaceCall::default()
        });
        self.resume_with(id, thread, &registers)
    }

    fn plan(&mut self, id: Tracee, thread: &Thread, call: &Syscall) -> CallPlan {
        let effect = call.effect(|address, into| thread.memory().read(address, into));
        match effect {
            None => self.plan_for_command(id, thread, call),
            Some(CallEffect::Remap(remap)) => self.plan_remap(id, thread, call, &remap),
            // LeakSanitizer starts such a thread in order to trace the others.
            Some(CallEffect::Spawn(flags)) if flags & libc::CLONE_UNTRACED != 0 => {
                self.give_up_on_space(id, thread, GapCause::Debugged)
            }
            Some(CallEffect::Spawn(flags)) => {
                if flags & libc::CLONE_THREAD == 0 {
                    self.expect_ignored_signals(thread);
                }
                if flags & libc::CLONE_FILES != 0 {
                    self.open_guard(id, thread);
                }
                self.spawners.insert(id);
                let shares_memory = flags & libc::CLONE_VM != 0;
                CallPlan::InPlace(CallPurpose::Spawn { shares_memory })
            }
            // Under user dispatch, the call may go to a handler instead.
            Some(CallEffect::ExitThread) if thread.dispatch.is_some() => CallPlan::InCache,
            Some(CallEffect::ExitThread) => CallPlan::Last,
            Some(CallEffect::ReturnFromHandler) => CallPlan::InPlace(CallPurpose::Other),
            Some(CallEffect::EnableShadowStack) => {
                self.give_up_on_space(id, thread, GapCause::ShadowStack)
            }
            Some(CallEffect::SetUserDispatch { is_on }) => match id.user_dispatch() {
                Ok(_) => CallPlan::InPlace(CallPurpose::SetUserDispatch),
                Err(_) if is_on => self.give_up_on_space(id, thread, GapCause::UserDispatch),
                Err(_) => CallPlan::InCache,
            },
        }
    }

    /// The calls that only a command's host watches.
    fn plan_for_command(&mut self, id: Tracee, thread: &Thread, call: &Syscall) -> CallPlan {
        let [first, second, third, ..] = call.arguments;
        let is_request = |requests: &[i64]| requests.contains(&i64::from(first as u32));
        match call.number {
            libc::SYS_execve => self.plan_exec(id, thread, libc::AT_FDCWD, first),
            libc::SYS_execveat => self.plan_exec(id, thread, call.int(0), second),
            libc::SYS_ptrace if is_request(&[libc::PTRACE_TRACEME.into()]) => {
                self.note_gap_in(id, GapCause::Debugged);
                CallPlan::Last
            }
            // A thread can have only one tracer.
            libc::SYS_ptrace
                if is_request(&[libc::PTRACE_ATTACH.into(), libc::PTRACE_SEIZE.into()])
                    && self.is_tracing(Tracee(second as u32)) =>
            {
                self.note_gap_in(Tracee(second as u32), GapCause::Debugged);
                self.ask_to_leave(Tracee(second as u32));
                CallPlan::Later
            }
            // The filter may forbid the trap's own call. One with a null program only tests for support.
            libc::SYS_seccomp
                if is_request(&[libc::SECCOMP_SET_MODE_STRICT.into()])
                    || (is_request(&[libc::SECCOMP_SET_MODE_FILTER.into()]) && third != 0) =>
            {
                self.give_up_on_space(id, thread, GapCause::Sandbox)
            }
            libc::SYS_prctl
                if is_request(&[libc::PR_SET_SECCOMP.into()])
                    && (third != 0 || second == u64::from(libc::SECCOMP_MODE_STRICT)) =>
            {
                self.give_up_on_space(id, thread, GapCause::Sandbox)
            }
            _ if guarding::could_meet_guard(call, &mut thread.memory()) => {
                thread.space.borrow_mut().close_guard(id);
                CallPlan::InPlace(CallPurpose::Other)
            }
            libc::SYS_mlockall => {
                thread.space.borrow_mut().close_guard(id);
                CallPlan::WithoutCache
            }
            libc::SYS_open | libc::SYS_openat | libc::SYS_openat2 | libc::SYS_creat => {
                CallPlan::InPlace(CallPurpose::Open)
            }
            libc::SYS_truncate => {
                let path = thread.memory().read_path(first);
                path.inspect(|it| {
                    self.notice_truncation(id, thread, &process::resolve(id, "cwd", it))
                });
                CallPlan::InPlace(CallPurpose::Other)
            }
            number if self.fixes_random_files && READS.contains(&number) => {
                let file = RandomFile::read_by(id, call);
                file.map_or(CallPlan::InCache, |it| {
                    CallPlan::InPlace(CallPurpose::ReadRandom(it))
                })
            }
            number
                if waits::may_block(call)
                    || (thread.tenure.will_lend() && SLEEPS.contains(&number)) =>
            {
                CallPlan::InPlace(CallPurpose::Wait(None))
            }
            _ => CallPlan::InCache,
        }
    }

    fn plan_remap(
        &mut self,
        id: Tracee,
        thread: &Thread,
        call: &Syscall,
        remap: &Remap,
    ) -> CallPlan {
        let space = thread.space.borrow();
        if (remap.changed()).any(|range| range.end < u64::MAX && space.has_cache_in(range)) {
            drop(space);
            return self.give_up_on_space(id, thread, GapCause::Displaced);
        }
        self.note_stop(thread);
        let remap = CodeRemap::of(call, remap, &thread.memory());
        drop(space);
        // A guard can keep two mappings apart that the call needs to be one.
        if call.number == libc::SYS_mremap && remap.is_some() {
            thread.space.borrow_mut().close_guard(id);
        }
        remap.map_or(CallPlan::InCache, |it| {
            CallPlan::InPlace(CallPurpose::Remap(it))
        })
    }

    fn plan_exec(&mut self, id: Tracee, thread: &Thread, folder: c_int, path: u64) -> CallPlan {
        let folder = match folder {
            libc::AT_FDCWD => "cwd".to_owned(),
            descriptor => format!("fd/{descriptor}"),
        };
        let path = thread.memory().read_path(path);
        match path {
            Some(path) if process::is_privileged(id, &process::resolve(id, &folder, &path)) => {
                self.note_gap(&path.to_string_lossy(), GapCause::Privileged);
                CallPlan::Last
            }
            _ => CallPlan::InPlace(CallPurpose::Other),
        }
    }

    /// Lets all the threads of a process go, the caller last.
    fn give_up_on_space(&mut self, id: Tracee, thread: &Thread, obstacle: GapCause) -> CallPlan {
        self.note_gap_in(id, obstacle);
        match self.ask_all_to_leave(&thread.space) {
            true => CallPlan::Later,
            false => CallPlan::Last,
        }
    }
}
