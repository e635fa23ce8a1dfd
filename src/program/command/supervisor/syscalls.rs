//! The system calls that the supervisor must know of.

use std::ffi::c_long;

use super::resuming::{Fate, will_restart};
use super::spaces::Space;
use super::state::{Halt, Phase, Read, Supervisor, Syscall, Thread};
use crate::program::command::clock::Request;
use crate::program::command::process;
use crate::program::command::types::Obstacle;
use crate::sys::trace::{Registers, Resume, Tracee};
use crate::translate::cache::{Exit, InstructionId, Position};
use crate::translate::mappings::{self, MAPPING_SYSCALLS};
use crate::translate::weights::Class;

const OTHERS: [c_long; 12] = [
    libc::SYS_clone,
    libc::SYS_clone3,
    libc::SYS_fork,
    libc::SYS_vfork,
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_exit,
    libc::SYS_rt_sigreturn,
    libc::SYS_ptrace,
    libc::SYS_seccomp,
    libc::SYS_prctl,
    libc::SYS_arch_prctl,
];
const ARCH_SHSTK_ENABLE: i64 = 0x5001;

pub(super) const WATCHED: [&[c_long]; 2] = [&MAPPING_SYSCALLS, &OTHERS];

/// How a watched call is to be made.
enum Plan {
    /// It is of no concern after all.
    InCache,
    InPlace(Syscall),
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
        mut registers: Registers,
        call: InstructionId,
    ) -> Result<Fate, Halt> {
        // This stop may have taken the place of the pause that the thread was asked for.
        let owes_pause = thread.is_leaving || thread.cache().copies.is_stale();
        let plan = match self.clock_request(id, &registers) {
            Some(_) if owes_pause => Plan::Later,
            Some(Request::Read { clock, into }) => {
                let copy = thread.cache().copies.syscall_copy(call);
                let read = Read {
                    clock,
                    into,
                    registers,
                    copy,
                };
                return Ok(Fate::Reads(Box::new(read)));
            }
            Some(_) => Plan::InPlace(Syscall::default()),
            None => self.plan(id, thread, &registers),
        };
        match plan {
            Plan::InCache => registers.rip = thread.cache().copies.syscall_copy(call),
            _ => thread.cache().leave(Position::InTrap(Exit::Syscall(call))),
        }
        id.set_registers(&registers)?;
        match plan {
            Plan::InCache => {}
            Plan::InPlace(call) => {
                let uncounted = Some(registers.rip);
                thread.phase = Phase::Syscall(Syscall { uncounted, ..call });
            }
            Plan::Later => return self.go_on(id, thread, registers, None),
            Plan::Last => {
                self.count_in_place(id, thread, registers.rip, Class::Syscall);
                return Ok(Fate::Leaves);
            }
        }
        id.resume(thread.phase.resumption(), None)?;
        Ok(Fate::Stays)
    }

    /// The thread is at the start or at the end of a call that it makes in place.
    pub(super) fn on_syscall(&mut self, id: Tracee, thread: &mut Thread) -> Result<Fate, Halt> {
        if let Phase::Syscall(call) = &mut thread.phase {
            if !std::mem::replace(&mut call.has_begun, true) {
                if let Some(address) = call.uncounted.take() {
                    self.count_in_place(id, thread, address, Class::Syscall);
                }
                // A wait must not keep a thread that is to be let go.
                if thread.is_leaving {
                    return Ok(Fate::Leaves);
                }
                self.follow_call(id)?;
                id.resume(Resume::ToSyscall, None)?;
                return Ok(Fate::Stays);
            } else if self.follow_call(id)? {
                return Ok(Fate::Stays);
            } else if will_restart(&id.registers()?) && !thread.is_leaving {
                call.has_begun = false;
                id.resume(Resume::ToSyscall, None)?;
                return Ok(Fate::Stays);
            } else if !call.changes.is_empty() {
                let noticed = thread.space.borrow_mut().notice_changes(id, &call.changes);
                noticed.map_err(|error| Obstacle::Unreadable(error.into()))?;
            }
        }
        self.go_on(id, thread, id.registers()?, None)
    }

    fn plan(&mut self, id: Tracee, thread: &Thread, registers: &Registers) -> Plan {
        let Registers {
            rdi,
            rsi,
            rdx,
            r10,
            r8,
            ..
        } = *registers;
        let is_request = |requests: &[i64]| requests.contains(&i64::from(rdi as u32));
        match c_long::from(registers.rax as u32) {
            libc::SYS_exit => Plan::Last,
            libc::SYS_rt_sigreturn => Plan::InPlace(Syscall::default()),
            libc::SYS_fork => self.plan_clone(id, thread, 0),
            libc::SYS_vfork => self.plan_clone(id, thread, libc::CLONE_VM as u64),
            libc::SYS_clone => self.plan_clone(id, thread, rdi),
            libc::SYS_clone3 => self.plan_clone(id, thread, id.peek(rdi).unwrap_or(0)),
            libc::SYS_execve => self.plan_exec(id, &thread.space.borrow(), libc::AT_FDCWD, rdi),
            libc::SYS_execveat => self.plan_exec(id, &thread.space.borrow(), rdi as i32, rsi),
            libc::SYS_ptrace if is_request(&[libc::PTRACE_TRACEME.into()]) => {
                self.note_gap_in(id, Obstacle::Debugged);
                Plan::Last
            }
            // A thread can have only one tracer.
            libc::SYS_ptrace
                if is_request(&[libc::PTRACE_ATTACH.into(), libc::PTRACE_SEIZE.into()])
                    && self.is_tracing(Tracee(rsi as u32)) =>
            {
                self.note_gap_in(Tracee(rsi as u32), Obstacle::Debugged);
                self.ask_to_leave(Tracee(rsi as u32));
                Plan::Later
            }
            // The filter may forbid the trap's own call. One with a null program only tests for support.
            libc::SYS_seccomp
                if is_request(&[libc::SECCOMP_SET_MODE_STRICT.into()])
                    || (is_request(&[libc::SECCOMP_SET_MODE_FILTER.into()]) && rdx != 0) =>
            {
                self.give_up_on_space(id, thread, Obstacle::Sandbox)
            }
            libc::SYS_prctl
                if is_request(&[libc::PR_SET_SECCOMP.into()])
                    && (rdx != 0 || rsi == u64::from(libc::SECCOMP_MODE_STRICT)) =>
            {
                self.give_up_on_space(id, thread, Obstacle::Sandbox)
            }
            libc::SYS_arch_prctl if is_request(&[ARCH_SHSTK_ENABLE]) => {
                self.give_up_on_space(id, thread, Obstacle::ShadowStack)
            }
            number => {
                let arguments = [rdi, rsi, rdx, r10, r8];
                let space = thread.space.borrow();
                let mut changes = Vec::from_iter(
                    mappings::changed_by(number, arguments)
                        .into_iter()
                        .flatten(),
                );
                let has_known_length = ![libc::SYS_shmat, libc::SYS_shmdt].contains(&number);
                if has_known_length && changes.iter().any(|range| space.has_cache_in(range)) {
                    drop(space);
                    return self.give_up_on_space(id, thread, Obstacle::Displaced);
                }
                changes.retain(|range| space.memory.has_code_in(range));
                if number == libc::SYS_shmdt {
                    // A segment is never fixed code, so reading the mappings again is enough.
                    changes
                        .iter_mut()
                        .for_each(|range| range.end = range.start + 1);
                }
                changes.extend(mappings::may_add_code(number, arguments).then_some(0..0));
                match changes.is_empty() {
                    true => Plan::InCache,
                    false => Plan::InPlace(Syscall {
                        changes,
                        ..Syscall::default()
                    }),
                }
            }
        }
    }

    fn plan_clone(&mut self, id: Tracee, thread: &Thread, flags: u64) -> Plan {
        // LeakSanitizer starts such a thread in order to trace the others.
        if flags & libc::CLONE_UNTRACED as u64 != 0 {
            return self.give_up_on_space(id, thread, Obstacle::Debugged);
        }
        Plan::InPlace(Syscall {
            spawn_shares_memory: Some(flags & libc::CLONE_VM as u64 != 0),
            ..Syscall::default()
        })
    }

    fn plan_exec(&mut self, id: Tracee, space: &Space, folder: i32, path: u64) -> Plan {
        let folder = match folder {
            libc::AT_FDCWD => "cwd".to_owned(),
            descriptor => format!("fd/{descriptor}"),
        };
        match space.memory.read_path(path) {
            Some(path) if process::is_privileged(id, &process::resolve(id, &folder, &path)) => {
                self.note_gap(&path.to_string_lossy(), Obstacle::Privileged);
                Plan::Last
            }
            _ => Plan::InPlace(Syscall::default()),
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
