//! Why a handle cannot be opened, with a remedy for each cause.

mod conflict;

use std::error::Error as _;

use super::count::{Fallback, Missing};
use super::request::Target;
use crate::error::{Cause, Error, ErrorKind};
use crate::event::Event;
use crate::sys::translate::CannotTranslate;
use crate::sys::{Errno, Fence};

pub(super) use conflict::Conflict;

#[derive(Debug, thiserror::Error)]
#[error("cannot count `{event}`: {refusal}")]
struct Refused {
    event: Event,
    refusal: Refusal,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{NO_PMU} (os error {})", .0.0)]
    NoPmu(#[source] Errno),
    #[error(
        "this CPU or kernel does not offer the event: {0}; choose another, or mark it optional"
    )]
    NoSuchEvent(#[source] Errno),
    #[error(
        "its PMU refuses it: {0}; uncore and power events count only a whole CPU (`Target::Cpu`)"
    )]
    NotForTasks(#[source] Errno),
    #[error("only `pmcount stat` and `pmcount compare` measure it, for a whole command")]
    OnlyForCommands,
    #[error(
        "the CPU cannot watch that: {0}; the address must be a multiple of the length, one in the \
         kernel needs `:k`, and x86 cannot watch reads alone (use `rw`)"
    )]
    BadBreakpoint(#[source] Errno),
    #[error("too many breakpoints: no debug register is free (os error {}); x86 has four", .0.0)]
    NoDebugRegister(#[source] Errno),
    #[error(
        "the thread may not run on a type of core that counts it; widen its affinity, or unset \
         `pin_to_core_type`"
    )]
    NoCoreType,
    #[error(
        "this system has no perf events: {0}; they need Linux 4.14 or later, built with \
         CONFIG_PERF_EVENTS and not under gVisor"
    )]
    NoPerfEvents(#[source] Errno),
    #[error("following threads but not child processes needs Linux 5.13: {0}; use `inherit(true)`")]
    NoThreadInheritance(#[source] Errno),
    #[error("{0}: {1}")]
    Denied(#[source] Errno, Denial),
    #[error("{0}: {1}; besides, {NO_PMU}")]
    DeniedWithNoPmu(#[source] Errno, Denial),
    #[error(
        "a seccomp filter blocks perf_event_open: {0}; in a container, add CAP_PERFMON \
         (`--cap-add PERFMON`) or allow the call in its profile; on x86-64, \
         `instructions-translated:u` needs no perf events"
    )]
    Seccomp(#[source] Errno),
    #[error("too many events: the group is full after {0} hardware or software counters (os error {code}); {FEWER}", code = .1.0)]
    GroupFull(usize, #[source] Errno),
    #[error(
        "too many events: its group needs {needed} registers at once, and fewer are free (the NMI \
         watchdog holds one unless kernel.nmi_watchdog is 0); {FEWER}"
    )]
    TooFewRegisters { needed: usize },
    #[error(
        "too many events: a reader takes at most {limit}, and {asked} were given; use `group()` \
         for more"
    )]
    TooManyForReader { asked: usize, limit: usize },
    #[error(
        "the hardware counters are held by something else; close other readers and profilers, and \
         try again"
    )]
    Busy(#[source] Option<Errno>),
    #[error(
        "the limit on open files{limit} is reached: {0}; each event takes a descriptor for each thread, so raise `ulimit -n` or count fewer",
        limit = .1.map(|limit| format!(" ({limit})")).unwrap_or_default()
    )]
    Descriptors(#[source] Errno, Option<usize>),
    #[error(
        "the limit on locked memory is reached: {0}; each event of a reader locks a page, so \
         raise `ulimit -l` or kernel.perf_event_mlock_kb, or use `group()`"
    )]
    LockedMemory(#[source] Errno),
    #[error("{0} does not exist or has exited (no such process); check the id")]
    NoSuchProcess(Target),
    #[error("{0} does not exist or is offline; see /sys/devices/system/cpu/online")]
    NoSuchCpu(Target, #[source] Option<Errno>),
    #[error("cannot list the threads of {0}: {1}; mount /proc for this pid namespace")]
    NoThreadList(Target, #[source] Errno),
    #[error(
        "{0} starts threads faster than counters can be attached to them; open the counter before \
         they start"
    )]
    ThreadsKeepStarting(Target),
    #[error(
        "the counter opens but does not move (`{control}` counted {counted} in a loop of at least \
         {TRIAL_INSTRUCTIONS} instructions); in a virtual machine, have the hypervisor pass the PMU through"
    )]
    NotCounting { control: Event, counted: u64 },
    #[error("the reader's own cost could not be measured, as {0}; try again")]
    Uncalibrated(Missing),
    #[error(
        "the reader's own cost keeps changing, as threads that it counts are running; open it before \
         the region"
    )]
    UnsteadyCost,
    #[error("this CPU has no `{0}` fence; use `Fence::Auto`")]
    NoSuchFence(Fence),
    #[error("`require_rdpmc` is set, but {0}; unset it to read with read(2)")]
    NeedsSyscall(Fallback),
    #[error(transparent)]
    Stepping(CannotStep),
    #[error(transparent)]
    Translation(CannotTranslate),
    #[error("conflicting options: {0}")]
    Conflict(Conflict),
    #[error("the handle belongs to the parent of this forked process; open a new one here")]
    Forked,
    #[error("the kernel's answer to read(2) has the wrong length")]
    MalformedRead,
    #[error("{0}")]
    Os(#[source] Errno),
}

const NO_PMU: &str = "this machine has no PMU (hardware counters), as is usual in virtual \
                      machines; on x86-64, `instructions-translated:u` (feature `translate`) counts \
                      instructions exactly without one, as does `instructions-stepped:u` at about \
                      10 microseconds each; software events such as `task-clock` and \
                      `page-faults` work too";
/// The length of the loop that a hardware event is tried on.
pub(crate) const TRIAL_INSTRUCTIONS: u64 = 100 * crate::sys::SPIN_INSTRUCTIONS;
const FEWER: &str = "count fewer at once, or let `multiplex(true)` estimate them in a `group()`";

/// Why the kernel denied permission.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Denial {
    // Distributions that add levels above 2 do not accept CAP_PERFMON for them.
    #[error(
        "kernel.perf_event_paranoid is {level}; {}run `sysctl kernel.perf_event_paranoid={allowed}` \
         as root, or grant {}",
        if *.user_mode_would_do { "count user mode only (`:u`), " } else { "" },
        if *.level > 2 { "CAP_SYS_ADMIN" } else { "CAP_PERFMON" }
    )]
    Paranoid {
        level: i32,
        allowed: i32,
        user_mode_would_do: bool,
    },
    #[error("{0} may not be traced by this user; run as its owner, or grant CAP_PERFMON")]
    NotOurs(Target),
    #[error(
        "kernel.perf_event_paranoid must be 2 or less, and any security module (SELinux, AppArmor) \
         must allow perf events"
    )]
    Unexplained,
}

impl Refusal {
    #[cold]
    pub fn of(self, event: Event) -> Error {
        Error::new(Refused {
            event,
            refusal: self,
        })
    }
}

impl Cause for Refused {
    fn reason(&self) -> Option<String> {
        Some(self.refusal.to_string())
    }

    fn kind(&self) -> ErrorKind {
        use Refusal as R;
        match self.refusal {
            R::NoPmu(_) => ErrorKind::NoPmu,
            R::Translation(CannotTranslate::ExecutableMemory(_)) => ErrorKind::PermissionDenied,
            R::Translation(CannotTranslate::Memory(_)) => ErrorKind::Io,
            R::NoSuchEvent(_)
            | R::NotForTasks(_)
            | R::OnlyForCommands
            | R::BadBreakpoint(_)
            | R::NoCoreType
            | R::NoPerfEvents(_)
            | R::NoThreadInheritance(_)
            | R::NoSuchFence(_)
            | R::Stepping(_)
            | R::Translation(_)
            | R::NeedsSyscall(_) => ErrorKind::Unsupported,
            R::Denied(..) | R::DeniedWithNoPmu(..) => ErrorKind::PermissionDenied,
            R::Seccomp(_) => ErrorKind::Seccomp,
            R::NoDebugRegister(_)
            | R::GroupFull(..)
            | R::TooFewRegisters { .. }
            | R::TooManyForReader { .. } => ErrorKind::TooManyEvents,
            R::Busy(_) | R::ThreadsKeepStarting(_) | R::Uncalibrated(_) | R::UnsteadyCost => {
                ErrorKind::Busy
            }
            R::Descriptors(..) => ErrorKind::DescriptorLimit,
            R::LockedMemory(_) => ErrorKind::LockedMemoryLimit,
            R::NoSuchProcess(_) => ErrorKind::NoSuchProcess,
            R::NoSuchCpu(..) => ErrorKind::NoSuchCpu,
            R::NotCounting { .. } => ErrorKind::NotCounting,
            R::Conflict(_) => ErrorKind::Conflict,
            R::Forked => ErrorKind::Forked,
            R::NoThreadList(..) | R::MalformedRead | R::Os(_) => ErrorKind::Io,
        }
    }

    fn errno(&self) -> Option<i32> {
        match self.refusal {
            Refusal::NoSuchProcess(_) => Some(libc::ESRCH),
            _ => Some(self.refusal.source()?.downcast_ref::<Errno>()?.0),
        }
    }
}

/// Why this thread cannot be single-stepped.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CannotStep {
    #[error("it needs x86-64 Linux; use `instructions:u` or `task-clock`")]
    Platform,
    #[error("process {0} is tracing this one, and would get the traps; run without the debugger")]
    Traced(u32),
    #[error(
        "SIGTRAP cannot be handled here: {0}; allow rt_sigaction, and open the reader outside \
         signal handlers"
    )]
    NoHandler(#[source] Errno),
    #[error(
        "a known loop was not stepped exactly, as happens under Valgrind, QEMU and other \
         emulators; run natively, or count `instructions-translated:u`"
    )]
    Inexact,
    #[error("{0}; open the reader before the region")]
    InsideStoppedRegion(Missing),
}
