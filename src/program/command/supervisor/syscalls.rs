//! Deciding how each system call that the supervisor must know of is made.

use std::ffi::{c_int, c_long};

use super::resuming::Fate;
use super::spaces::Space;
use super::state::{Halt, InPlaceCall, Phase, Purpose, Read, Supervisor, Thread};
use super::waits;
use crate::program::command::clock::{self, Request};
use crate::program::command::process;
use crate::program::command::random_files::{READS, RandomFile};
use crate::program::command::types::Obstacle;
use crate::sys::trace::{Event, Registers, Tracee};
use crate::translate::arch::ThreadState;
use crate::translate::cache::{Exit, InstructionId, Position};
use crate::translate::syscalls::{self, Effect, Remap, Syscall};
use crate::translate::weights::Class;

/// Besides those that every host watches.
const WATCHED: [c_long; 10] = [
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_ptrace,
    libc::SYS_seccomp,
    libc::SYS_mlockall,
    libc::SYS_open,
    libc::SYS_openat,
    libc::SYS_openat2,
    libc::SYS_creat,
    libc::SYS_truncate,
];

/// How a watched call is to be made.
enum Plan {
    /// It is of no concern after all.
    InCache,
    InPlace(Purpose),
    /// It locks all memory, and must not find the cache there.
    WithoutCache,
    /// The thread asks again, once another has been let go.
    Later,
    /// Nothing of the thread comes after it, or nothing that can be counted.
    Last,
}

impl Supervisor {
    /// Has the thread stop for the calls that matter in its present state.
    pub(super) fn watch_calls(&self, thread: &Thread) {
        let optional = [
            (self.clock.is_some(), clock::SYSCALLS),
            (self.fixes_random_files, &READS),
            (thread.space.borrow().may_ignore_signals, &waits::WAITS),
        ];
        let optional = optional.into_iter().filter(|it| it.0).flat_map(|it| it.1);
        let watched = syscalls::WATCHED.iter().chain(&WATCHED).chain(optional);
        match thread.dispatch {
            Some(_) => thread.cache().watch_every_call(),
            None => thread.cache().watch(watched.copied()),
        }
    }

    /// Call it when a signal that the thread's process ignores has become likely.
    pub(super) fn expect_ignored_signals(&self, thread: &Thread) {
        if !std::mem::replace(&mut thread.space.borrow_mut().may_ignore_signals, true) {
            let sharers = self
                .threads
                .values()
                .filter(|it| it.shares_space_with(thread));
            sharers.chain([thread]).for_each(|it| self.watch_calls(it));
        }
    }

    pub(super) fn before_syscall(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        mut registers: Registers,
        call: InstructionId,
    ) -> Result<Fate, Halt> {
        // This stop may have taken the place of the pause that the thread was asked for.
        let owes_pause = thread.is_leaving || thread.cache().copies.is_stale();
        let copy = thread.cache().copies.syscall_copy(call);
        let plan = match self.clock_request(id, &registers) {
            Some(_) if owes_pause => Plan::Later,
            Some(Request::Read { clock, into }) => {
                let read = Read {
                    clock,
                    into,
                    registers,
                    copy,
                };
                return Ok(Fate::Reads(Box::new(read)));
            }
            Some(Request::Wait(_)) => Plan::InPlace(Purpose::Wait(None)),
            request => match self.plan(id, thread, &registers.next_call()) {
                Plan::InCache if request.is_some() || thread.dispatch.is_some() => {
                    Plan::InPlace(Purpose::Other)
                }
                Plan::InCache if owes_pause => Plan::Later,
                plan => plan,
            },
        };
        if let Plan::InCache = plan {
            registers.set_instruction_pointer(copy);
            return self.resume_with(id, thread, &registers);
        }
        thread.cache().leave(Position::InTrap(Exit::Syscall(call)));
        match plan {
            Plan::Later => self.go_on(id, thread, registers, None),
            plan => self.make_in_place(id, thread, registers, plan),
        }
    }

    /// The thread has the program's registers, and is at a call that has no copy.
    pub(super) fn before_uncopied_syscall(
        &mut self,
        id: Tracee,
        thread: &mut Thread,
        registers: Registers,
    ) -> Result<Fate, Halt> {
        match self.plan(id, thread, &registers.next_call()) {
            Plan::Later => {
                id.set_registers(&registers)?;
                self.tracer.postpone(id, Event::Paused);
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
        mut registers: Registers,
        plan: Plan,
    ) -> Result<Fate, Halt> {
        let address = registers.instruction_pointer();
        let purpose = match plan {
            Plan::InPlace(purpose) => purpose,
            Plan::InCache | Plan::Later => Purpose::Other,
            Plan::Last => {
                self.count_in_place(id, thread, address, Class::Syscall);
                id.set_registers(&registers)?;
                return Ok(Fate::Leaves);
            }
            Plan::WithoutCache => {
                id.set_registers(&registers)?;
                let flags = registers.next_call().arguments[0];
                let result = thread.cache().lock_all_else(&mut self.tracer, id, flags);
                registers.skip_call(result.map_err(Obstacle::NoCache)?);
                self.count_in_place(id, thread, address, Class::Syscall);
                return self.go_on(id, thread, registers, None);
            }
        };
        thread.phase = Phase::Syscall(InPlaceCall {
            uncounted: Some(address),
            purpose,
            ..InPlaceCall::default()
        });
        self.resume_with(id, thread, &registers)
    }

    fn plan(&mut self, id: Tracee, thread: &Thread, call: &Syscall) -> Plan {
        let effect = call.effect(|address, into| thread.space.borrow().memory.read(address, into));
        match effect {
            None => self.plan_for_command(id, thread, call),
            Some(Effect::Remap(remap)) => self.plan_remap(id, thread, call.number, &remap),
            // LeakSanitizer starts such a thread in order to trace the others.
            Some(Effect::Spawn(flags)) if flags & libc::CLONE_UNTRACED != 0 => {
                self.give_up_on_space(id, thread, Obstacle::Debugged)
            }
            Some(Effect::Spawn(flags)) => {
                if flags & libc::CLONE_THREAD == 0 {
                    self.expect_ignored_signals(thread);
                }
                let shares_memory = flags & libc::CLONE_VM != 0;
                Plan::InPlace(Purpose::Spawn { shares_memory })
            }
            // Under user dispatch, the call may go to a handler instead.
            Some(Effect::ExitThread) if thread.dispatch.is_some() => Plan::InCache,
            Some(Effect::ExitThread) => Plan::Last,
            Some(Effect::ReturnFromHandler) => Plan::InPlace(Purpose::Other),
            Some(Effect::EnableShadowStack) => {
                self.give_up_on_space(id, thread, Obstacle::ShadowStack)
            }
            Some(Effect::SetUserDispatch { is_on }) => match id.user_dispatch() {
                Ok(_) => Plan::InPlace(Purpose::SetUserDispatch),
                Err(_) if is_on => self.give_up_on_space(id, thread, Obstacle::UserDispatch),
                Err(_) => Plan::InCache,
            },
        }
    }

    /// The calls that only a command's host watches.
    fn plan_for_command(&mut self, id: Tracee, thread: &Thread, call: &Syscall) -> Plan {
        let [first, second, third, ..] = call.arguments;
        let is_request = |requests: &[i64]| requests.contains(&i64::from(first as u32));
        match call.number {
            libc::SYS_execve => self.plan_exec(id, &thread.space.borrow(), libc::AT_FDCWD, first),
            libc::SYS_execveat => self.plan_exec(id, &thread.space.borrow(), call.int(0), second),
            libc::SYS_ptrace if is_request(&[libc::PTRACE_TRACEME.into()]) => {
                self.note_gap_in(id, Obstacle::Debugged);
                Plan::Last
            }
            // A thread can have only one tracer.
            libc::SYS_ptrace
                if is_request(&[libc::PTRACE_ATTACH.into(), libc::PTRACE_SEIZE.into()])
                    && self.is_tracing(Tracee(second as u32)) =>
            {
                self.note_gap_in(Tracee(second as u32), Obstacle::Debugged);
                self.ask_to_leave(Tracee(second as u32));
                Plan::Later
            }
            // The filter may forbid the trap's own call. One with a null program only tests for support.
            libc::SYS_seccomp
                if is_request(&[libc::SECCOMP_SET_MODE_STRICT.into()])
                    || (is_request(&[libc::SECCOMP_SET_MODE_FILTER.into()]) && third != 0) =>
            {
                self.give_up_on_space(id, thread, Obstacle::Sandbox)
            }
            libc::SYS_prctl
                if is_request(&[libc::PR_SET_SECCOMP.into()])
                    && (third != 0 || second == u64::from(libc::SECCOMP_MODE_STRICT)) =>
            {
                self.give_up_on_space(id, thread, Obstacle::Sandbox)
            }
            libc::SYS_mlockall => Plan::WithoutCache,
            libc::SYS_open | libc::SYS_openat | libc::SYS_openat2 | libc::SYS_creat => {
                Plan::InPlace(Purpose::Open)
            }
            libc::SYS_truncate => {
                let path = thread.space.borrow().memory.read_path(first);
                path.inspect(|it| {
                    self.notice_truncation(id, thread, &process::resolve(id, "cwd", it))
                });
                Plan::InPlace(Purpose::Other)
            }
            number if self.fixes_random_files && READS.contains(&number) => {
                let file = RandomFile::read_by(id, call);
                file.map_or(Plan::InCache, |it| Plan::InPlace(Purpose::ReadRandom(it)))
            }
            _ if waits::may_block(call) => Plan::InPlace(Purpose::Wait(None)),
            _ => Plan::InCache,
        }
    }

    fn plan_remap(&mut self, id: Tracee, thread: &Thread, number: c_long, remap: &Remap) -> Plan {
        let space = thread.space.borrow();
        if (remap.changed()).any(|range| range.end < u64::MAX && space.has_cache_in(range)) {
            drop(space);
            return self.give_up_on_space(id, thread, Obstacle::Displaced);
        }
        let changes = remap.changed().filter(|it| space.memory.has_code_in(it));
        // A System V segment is never fixed code, so its first page can stand for it.
        let changes = Vec::from_iter(changes.map(|range| match number {
            libc::SYS_shmdt => range.start..range.start + 1,
            _ => range.clone(),
        }));
        let keeps_contents = [libc::SYS_mprotect, libc::SYS_pkey_mprotect].contains(&number);
        let protected =
            (remap.changed().next().cloned()).filter(|_| keeps_contents && remap.adds_code);
        match changes.is_empty() && !remap.adds_code {
            true => Plan::InCache,
            false => Plan::InPlace(Purpose::Remap { changes, protected }),
        }
    }

    fn plan_exec(&mut self, id: Tracee, space: &Space, folder: c_int, path: u64) -> Plan {
        let folder = match folder {
            libc::AT_FDCWD => "cwd".to_owned(),
            descriptor => format!("fd/{descriptor}"),
        };
        match space.memory.read_path(path) {
            Some(path) if process::is_privileged(id, &process::resolve(id, &folder, &path)) => {
                self.note_gap(&path.to_string_lossy(), Obstacle::Privileged);
                Plan::Last
            }
            _ => Plan::InPlace(Purpose::Other),
        }
    }

    /// Lets all the threads of a process go, the caller last.
    fn give_up_on_space(&mut self, id: Tracee, thread: &Thread, obstacle: Obstacle) -> Plan {
        self.note_gap_in(id, obstacle);
        match self.ask_all_to_leave(&thread.space) {
            true => Plan::Later,
            false => Plan::Last,
        }
    }
}
