//! Answers, rewrites or watches the syscalls that concern perf events.

use std::ffi::{CStr, OsStr};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::user_regs_struct;
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

use super::event::EventKey;
use super::page::Page;
use super::perf_api::{Command, Request};
use super::process::{Descriptor, RealEvent};
use super::tracer::Tracer;
use super::{control, tracee};

/// The syscalls at which the seccomp filter stops the guest.
#[rustfmt::skip]
pub const TRACED: [i64; 21] = [
    libc::SYS_perf_event_open, libc::SYS_ioctl, libc::SYS_read, libc::SYS_mmap, libc::SYS_munmap,
    libc::SYS_close, libc::SYS_close_range, libc::SYS_dup, libc::SYS_dup2, libc::SYS_dup3,
    libc::SYS_fcntl, libc::SYS_open, libc::SYS_stat, libc::SYS_access, libc::SYS_openat,
    libc::SYS_statx, libc::SYS_newfstatat, libc::SYS_faccessat2, libc::SYS_prctl,
    libc::SYS_sched_getaffinity, libc::SYS_sched_setaffinity,
];

/// What is left to do once the real kernel has run a syscall.
pub enum Sequel {
    Opened(EventKey),
    OpenedReal(RealEvent),
    GaveRealId {
        fd: RawFd,
        address: u64,
    },
    Mapped(EventKey),
    Duplicated(RawFd),
    ClosedRange,
    /// Only the arguments need restoring.
    Redirected,
}

enum Action {
    Pass,
    Answer(u64),
    Then(Sequel),
}

impl Tracer {
    pub(super) fn enter_syscall(&mut self, tid: Pid) -> nix::Result<()> {
        let original = ptrace::getregs(tid)?;
        let mut regs = original;
        let answer = match self.decide(tid, &mut regs) {
            Ok(Action::Pass) => return Ok(()),
            Ok(Action::Then(sequel)) => {
                self.thread(tid).sequel = Some((sequel, original));
                return ptrace::setregs(tid, regs);
            }
            Ok(Action::Answer(value)) => value,
            Err(errno) => -(errno as i64) as u64,
        };
        // The kernel skips syscall -1, and leaves the result alone.
        ptrace::setregs(
            tid,
            user_regs_struct {
                orig_rax: u64::MAX,
                rax: answer,
                ..original
            },
        )
    }

    fn decide(&mut self, tid: Pid, regs: &mut user_regs_struct) -> nix::Result<Action> {
        let fd = regs.rdi as RawFd;
        match regs.orig_rax as i64 {
            libc::SYS_perf_event_open => self.open(tid, regs),
            libc::SYS_ioctl if control::is_request(regs.rdi, regs.rsi) => self
                .control(tid, regs.rsi, [regs.rdx, regs.r10])
                .map(Action::Answer),
            libc::SYS_ioctl => self.ioctl(tid, fd, regs.rsi as u32, regs.rdx),
            libc::SYS_read => self.read(tid, fd, regs.rsi, regs.rdx),
            libc::SYS_mmap => self.map(tid, regs),
            libc::SYS_munmap => {
                self.process(tid)
                    .unmap(regs.rdi..regs.rdi.saturating_add(regs.rsi));
                self.close_unheld_events();
                Ok(Action::Pass)
            }
            libc::SYS_close => {
                self.process(tid).descriptors.remove(&fd);
                self.close_unheld_events();
                Ok(Action::Pass)
            }
            libc::SYS_prctl => {
                let command = match regs.rdi as i32 {
                    libc::PR_TASK_PERF_EVENTS_DISABLE => Command::Disable,
                    libc::PR_TASK_PERF_EVENTS_ENABLE => Command::Enable,
                    _ => return Ok(Action::Pass),
                };
                for key in self.pmu.keys_of(tid) {
                    self.pmu.command(key, command, false);
                }
                Ok(Action::Pass)
            }
            libc::SYS_sched_getaffinity | libc::SYS_sched_setaffinity
                if !self.pmu.machine.roams =>
            {
                Ok(Action::Pass)
            }
            libc::SYS_sched_getaffinity => {
                let mut mask = vec![0_u8; regs.rsi as usize];
                for cpu in self.pmu.affinity(tid) {
                    *mask.get_mut(cpu / 8).ok_or(Errno::EINVAL)? |= 1 << (cpu % 8);
                }
                self.process(tid).write(regs.rdx, &mask)?;
                Ok(Action::Answer(regs.rsi))
            }
            libc::SYS_sched_setaffinity => {
                let mut mask = vec![0_u8; regs.rsi as usize];
                self.process(tid).read(regs.rdx, &mut mask)?;
                let allows =
                    |cpu: usize| mask.get(cpu / 8).is_some_and(|it| it >> (cpu % 8) & 1 == 1);
                let is_set = self.pmu.set_affinity(tid, allows);
                is_set.then_some(Action::Answer(0)).ok_or(Errno::EINVAL)
            }
            libc::SYS_close_range => Ok(Action::Then(Sequel::ClosedRange)),
            libc::SYS_fcntl
                if !matches!(regs.rsi as i32, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) =>
            {
                Ok(Action::Pass)
            }
            libc::SYS_fcntl | libc::SYS_dup | libc::SYS_dup2 | libc::SYS_dup3 => {
                Ok(Action::Then(Sequel::Duplicated(fd)))
            }
            libc::SYS_open | libc::SYS_stat | libc::SYS_access => {
                Ok(self.redirect(tid, &mut regs.rdi, regs.rsp))
            }
            _ => Ok(self.redirect(tid, &mut regs.rsi, regs.rsp)),
        }
    }

    pub(super) fn leave_syscall(&mut self, tid: Pid) -> nix::Result<()> {
        let Some((sequel, original)) = self.thread(tid).sequel.take() else {
            return Ok(());
        };
        let result = ptrace::getregs(tid)?.rax;
        ptrace::setregs(
            tid,
            user_regs_struct {
                rax: result,
                ..original
            },
        )?;
        let process = self.process(tid);
        let new_fd = result as RawFd;
        match sequel {
            _ if (result as i64) < 0 => {}
            Sequel::Redirected => {}
            Sequel::Opened(key) => drop(
                process
                    .descriptors
                    .insert(new_fd, Descriptor::Simulated(key)),
            ),
            Sequel::OpenedReal(mut real) => {
                if real.leader < 0 {
                    real.leader = new_fd;
                }
                process.descriptors.insert(new_fd, Descriptor::Real(real));
            }
            Sequel::GaveRealId { fd, address } => {
                let mut id = [0; 8];
                process.read(address, &mut id)?;
                if let Some(Descriptor::Real(real)) = process.descriptors.get_mut(&fd) {
                    real.id = Some(u64::from_ne_bytes(id));
                }
            }
            Sequel::Mapped(key) => {
                process.mappings.insert(result, key);
                let advice = [result, original.rsi, libc::MADV_DONTFORK as u64];
                tracee::inject_syscall(tid, libc::SYS_madvise, advice)?;
            }
            Sequel::Duplicated(old_fd) => match process.descriptors.get(&old_fd).copied() {
                Some(descriptor) => drop(process.descriptors.insert(new_fd, descriptor)),
                None => drop(process.descriptors.remove(&new_fd)),
            },
            Sequel::ClosedRange => process.forget_closed_descriptors(tid),
        }
        self.close_unheld_events();
        Ok(())
    }

    fn simulated(&mut self, tid: Pid, fd: RawFd) -> Option<EventKey> {
        match self.process(tid).descriptors.get(&fd)? {
            Descriptor::Simulated(key) => Some(*key),
            Descriptor::Real(_) => None,
        }
    }

    fn open(&mut self, tid: Pid, regs: &mut user_regs_struct) -> nix::Result<Action> {
        let (pid, cpu, group_fd) = (regs.rsi as i32, regs.rdx as i32, regs.r10 as RawFd);
        let request = Request {
            attr: self.read_attr(tid, regs.rdi)?,
            thread: if pid == 0 { tid } else { Pid::from_raw(pid) },
            cpu: usize::try_from(cpu).ok(),
        };
        if !request.is_hardware()
            && !request.only_keeps_time()
            && self.simulated(tid, group_fd).is_none()
        {
            let real = RealEvent {
                request,
                leader: group_fd,
                id: None,
            };
            return Ok(Action::Then(Sequel::OpenedReal(real)));
        }
        if !self.threads.contains_key(&request.thread) {
            // The rig can count only what it traces, so neither a stranger nor a whole CPU.
            let exists = pid == -1 || Path::new(&format!("/proc/{pid}")).exists();
            return Err(if exists { Errno::EACCES } else { Errno::ESRCH });
        }
        let leader = (group_fd != -1)
            .then(|| self.adopt_group(tid, group_fd))
            .transpose()?;
        let key = self.pmu.open(request, leader)?;
        self.stop_threads_that_must_step();
        // The first argument can stay: the attr's type has a zero byte, which ends the file's name.
        regs.orig_rax = libc::SYS_memfd_create as u64;
        let close_on_exec = regs.r8 & u64::from(perf::PERF_FLAG_FD_CLOEXEC) != 0;
        regs.rsi = if close_on_exec {
            libc::MFD_CLOEXEC.into()
        } else {
            0
        };
        Ok(Action::Then(Sequel::Opened(key)))
    }

    fn read_attr(&mut self, tid: Pid, address: u64) -> nix::Result<perf_event_attr> {
        let mut bytes = [0; size_of::<perf_event_attr>()];
        self.process(tid).read(address, &mut bytes)?;
        let size = u32::from_ne_bytes([bytes[4], bytes[5], bytes[6], bytes[7]]);
        let size = size.max(perf::PERF_ATTR_SIZE_VER0) as usize;
        bytes.iter_mut().skip(size).for_each(|byte| *byte = 0);
        // SAFETY: the attr holds only integers, for which any bytes are valid.
        Ok(unsafe { bytes.as_ptr().cast::<perf_event_attr>().read_unaligned() })
    }

    /// The simulated leader behind a descriptor. A real group is taken over, and counts from 0.
    fn adopt_group(&mut self, tid: Pid, leader_fd: RawFd) -> nix::Result<EventKey> {
        let descriptors = self.process(tid).descriptors.clone();
        let leader_first = descriptors.get_key_value(&leader_fd).into_iter();
        for (fd, descriptor) in
            leader_first.chain(descriptors.iter().filter(|it| *it.0 != leader_fd))
        {
            match descriptor {
                Descriptor::Real(real) if real.leader == leader_fd => {
                    let leader = self.simulated(tid, leader_fd);
                    let key = self.pmu.open(real.request, leader)?;
                    self.pmu.event(key).0.id = real.id.unwrap_or(key.0);
                    self.process(tid)
                        .descriptors
                        .insert(*fd, Descriptor::Simulated(key));
                }
                _ => {}
            }
        }
        self.simulated(tid, leader_fd).ok_or(Errno::EBADF)
    }

    fn ioctl(&mut self, tid: Pid, fd: RawFd, request: u32, argument: u64) -> nix::Result<Action> {
        let key = match self.process(tid).descriptors.get_mut(&fd) {
            Some(Descriptor::Simulated(key)) => *key,
            Some(Descriptor::Real(_)) if request == perf::ID => {
                return Ok(Action::Then(Sequel::GaveRealId {
                    fd,
                    address: argument,
                }));
            }
            Some(Descriptor::Real(real)) if matches!(request, perf::ENABLE | perf::DISABLE) => {
                real.request
                    .attr
                    .set_disabled((request == perf::DISABLE).into());
                return Ok(Action::Pass);
            }
            _ => return Ok(Action::Pass),
        };
        let command = match request {
            perf::ENABLE => Command::Enable,
            perf::DISABLE => Command::Disable,
            perf::RESET => Command::Reset,
            perf::ID => {
                let id = self.pmu.events[&key].id.to_ne_bytes();
                return self
                    .process(tid)
                    .write(argument, &id)
                    .map(|()| Action::Answer(0));
            }
            _ => return Err(Errno::ENOTTY),
        };
        self.pmu.command(
            key,
            command,
            argument & u64::from(perf::PERF_IOC_FLAG_GROUP) != 0,
        );
        self.stop_threads_that_must_step();
        Ok(Action::Answer(0))
    }

    fn read(&mut self, tid: Pid, fd: RawFd, buffer: u64, capacity: u64) -> nix::Result<Action> {
        let Some(key) = self.simulated(tid, fd) else {
            return Ok(Action::Pass);
        };
        let bytes: Vec<u8> = self
            .pmu
            .read(key)
            .into_iter()
            .flat_map(u64::to_ne_bytes)
            .collect();
        if bytes.len() as u64 > capacity {
            return Err(Errno::ENOSPC);
        }
        self.process(tid).write(buffer, &bytes)?;
        Ok(Action::Answer(bytes.len() as u64))
    }

    fn map(&mut self, tid: Pid, regs: &user_regs_struct) -> nix::Result<Action> {
        let (length, flags, fd) = (regs.rsi, regs.r10 as i32, regs.r8 as RawFd);
        let Some(key) = self
            .simulated(tid, fd)
            .filter(|_| flags & libc::MAP_ANONYMOUS == 0)
        else {
            return Ok(Action::Pass);
        };
        let (event, machine) = self.pmu.event(key);
        if flags & libc::MAP_SHARED == 0 || event.attr.inherit() != 0 && event.cpu.is_none() {
            return Err(Errno::EINVAL);
        }
        machine.mmap_errno.map_or(Ok(()), Err)?;
        if event.page.is_none() {
            // An adopted event is still a real descriptor, with a page of the real kernel's.
            event.page = Page::open(&format!("/proc/{tid}/fd/{fd}"), length).ok();
        }
        event.publish(machine);
        Ok(Action::Then(Sequel::Mapped(key)))
    }

    /// Points a path argument at the overlay, if that has the file.
    fn redirect(&mut self, tid: Pid, argument: &mut u64, stack_pointer: u64) -> Action {
        let mut bytes = [0; 256];
        let path = self
            .process(tid)
            .read(*argument, &mut bytes)
            .ok()
            .and_then(|()| {
                let path = CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes();
                self.overlay.redirect(Path::new(OsStr::from_bytes(path)))
            });
        let Some(path) = path else {
            return Action::Pass;
        };
        const RED_ZONE: u64 = 128;
        let path = [path.as_os_str().as_bytes(), &[0]].concat();
        let scratch = stack_pointer - RED_ZONE - path.len() as u64;
        if self.process(tid).write(scratch, &path).is_ok() {
            *argument = scratch;
        }
        Action::Then(Sequel::Redirected)
    }
}
