//! Turning an errno into its cause and a remedy.

use std::{fmt, fs};

use super::instrumented::EngineConflict;
use super::kernel_group::{Placement, PlannedEvent};
use super::{Fallback, Target};
use crate::error::{Cause, Error, ErrorKind};
use crate::event::{Encoding, Event, Pmu};
use crate::sys::{self, Errno, Fence, Inherit, Scope};

#[derive(Debug, thiserror::Error)]
#[error("cannot count `{event}`: {refusal}")]
struct Refused {
    event: Event,
    refusal: Refusal,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("{NO_PMU} (os error {})", .0.0)]
    NoPmu(Errno),
    #[error(
        "this CPU or kernel does not offer the event: {0}; choose another, or mark it optional"
    )]
    NoSuchEvent(Errno),
    #[error(
        "its PMU refuses it: {0}; uncore and power events count only a whole CPU (`Target::Cpu`)"
    )]
    NotForTasks(Errno),
    #[error(
        "the thread may not run on a type of core that counts it; widen its affinity, or unset \
         `pin_to_core_type`"
    )]
    NoCoreType,
    #[error(
        "this system has no perf events: {0}; they need Linux 4.14 or later, built with \
         CONFIG_PERF_EVENTS and not under gVisor"
    )]
    NoPerfEvents(Errno),
    #[error("following threads but not child processes needs Linux 5.13: {0}; use `inherit(true)`")]
    NoThreadInheritance(Errno),
    #[error("{errno}: {denial}{}", if *.no_pmu { format!("; besides, {NO_PMU}") } else { String::new() })]
    Denied {
        errno: Errno,
        denial: Denial,
        no_pmu: bool,
    },
    #[error(
        "a seccomp filter blocks perf_event_open: {0}; in a container, add CAP_PERFMON \
         (`--cap-add PERFMON`) or allow the call in its profile; on x86-64, \
         `instructions-translated:u` needs no perf events"
    )]
    Seccomp(Errno),
    #[error("too many events: the group is full after {fitted} hardware or software counters (os error {}); {FEWER}", .errno.0)]
    GroupFull { fitted: usize, errno: Errno },
    #[error(
        "too many events: its group needs {needed} registers at once, and fewer are free{}; {FEWER}",
        if *.watchdog { " (the NMI watchdog holds one; `sysctl kernel.nmi_watchdog=0` frees it)" } else { "" }
    )]
    TooFewRegisters { needed: usize, watchdog: bool },
    #[error(
        "too many events: a reader takes at most {limit}, and {asked} were given; use `group()` \
         for more"
    )]
    TooManyForReader { asked: usize, limit: usize },
    #[error(
        "the hardware counters are held by something else; close other readers and profilers, and \
         try again"
    )]
    Busy(Option<Errno>),
    #[error(
        "the limit on open files{} is reached: {errno}; each event takes a descriptor for each thread, so raise `ulimit -n` or count fewer",
        .limit.map(|limit| format!(" ({limit})")).unwrap_or_default()
    )]
    Descriptors { errno: Errno, limit: Option<usize> },
    #[error(
        "the limit on locked memory is reached: {0}; each event of a reader locks a page, so \
         raise `ulimit -l` or kernel.perf_event_mlock_kb, or use `group()`"
    )]
    LockedMemory(Errno),
    #[error("{0} does not exist or has exited (no such process); check the id")]
    NoSuchProcess(Target),
    #[error("{0} does not exist or is offline; see /sys/devices/system/cpu/online")]
    NoSuchCpu(Target, Option<Errno>),
    #[error("cannot list the threads of {0}: {1}; mount /proc for this pid namespace")]
    NoThreadList(Target, Errno),
    #[error(
        "{0} starts threads faster than counters can be attached to them; open the counter before \
         they start"
    )]
    ThreadsKeepStarting(Target),
    #[error(
        "the counter opens but does not move (`{control}` counted {counted} in a loop of at least \
         {executed} instructions); in a virtual machine, have the hypervisor pass the PMU through"
    )]
    NotCounting {
        control: Event,
        counted: u64,
        executed: u64,
    },
    #[error("the reader's own cost could not be measured, as {0}; try again")]
    Uncalibrated(super::Missing),
    #[error(
        "the reader's own cost keeps changing, as threads that it counts are running; open it before \
         the region"
    )]
    UnsteadyCost,
    #[error("this CPU has no `{0}` fence; use `Fence::Auto`")]
    NoSuchFence(Fence),
    #[error("`require_rdpmc` is set, but {0}; unset it to read with read(2)")]
    NeedsSyscall(Fallback),
    #[error("conflicting options: {0}")]
    Conflict(Conflict),
    #[error("the handle belongs to the parent of this forked process; open a new one here")]
    Forked,
    #[error("the kernel's answer to read(2) has the wrong length")]
    MalformedRead,
    #[error("{0}")]
    Os(Errno),
}

const NO_PMU: &str = "this machine has no PMU (hardware counters), as is usual in virtual \
                      machines; on x86-64, `instructions-translated:u` (feature `translate`) counts \
                      instructions exactly without one, as does `instructions-stepped:u` at about \
                      10 microseconds each; software events such as `task-clock` and \
                      `page-faults` work too";
const FEWER: &str = "count fewer at once, or let `multiplex(true)` estimate them in a `group()`";

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Conflict {
    #[error(
        "`open()` and `reader()` take one event, and {0} were given; use `group()` or \
         `group_reader()`"
    )]
    SeveralEvents(usize),
    #[error("a reader counts only this thread, not {0}; use `open()` or `group()`")]
    ReaderTarget(Target),
    #[error(
        "a reader counts only this thread and from now on, so it cannot `inherit` or \
         `enable_on_exec`; use `open()` or `group()`"
    )]
    ReaderInherits,
    #[error("a reader keeps its registers, so it cannot `multiplex`; use `group()`")]
    ReaderMultiplexes,
    #[error("a reader cannot add up several PMUs; name one, or use `open()` or `group()`")]
    ReaderSums,
    #[error(
        "`fence`, `require_rdpmc` and `pin_to_core_type` apply only to readers; use `reader()` or \
         `group_reader()`"
    )]
    NotAReader,
    #[error(
        "a CPU starts no threads or programs, so it cannot `inherit` or `enable_on_exec`; drop \
         one of the two"
    )]
    CpuInherits,
    #[error(
        "no one type of core counts all of a reader's hardware events; use `group()`, or a reader \
         for each"
    )]
    NoCommonCoreType,
    #[error(
        "`slots` and the topdown metrics share one register, so give them all the same modifiers"
    )]
    TopdownModifiers,
    #[error("a profiler counts each thread by itself, so it cannot `inherit`; drop that option")]
    ProfilerInherits,
    #[error(transparent)]
    Engine(EngineConflict),
}

/// Why the kernel denied permission.
#[derive(Debug)]
pub(super) enum Denial {
    Paranoid {
        level: i32,
        allowed: i32,
        user_mode_would_do: bool,
    },
    NotOurs(Target),
    Unexplained,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Paranoid {
                level,
                allowed,
                user_mode_would_do,
            } => {
                // Distributions that add levels above 2 do not accept CAP_PERFMON for them.
                let capability = if level > 2 {
                    "CAP_SYS_ADMIN"
                } else {
                    "CAP_PERFMON"
                };
                let user_mode = if user_mode_would_do {
                    "count user mode only (`:u`), "
                } else {
                    ""
                };
                write!(
                    f,
                    "kernel.perf_event_paranoid is {level}; {user_mode}run `sysctl \
                     kernel.perf_event_paranoid={allowed}` as root, or grant {capability}"
                )
            }
            Self::NotOurs(target) => write!(
                f,
                "{target} may not be traced by this user; run as its owner, or grant CAP_PERFMON"
            ),
            Self::Unexplained => f.write_str(
                "kernel.perf_event_paranoid must be 2 or less, and any security module (SELinux, \
                 AppArmor) must allow perf events",
            ),
        }
    }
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
    fn kind(&self) -> ErrorKind {
        use Refusal as R;
        match self.refusal {
            R::NoPmu(_) => ErrorKind::NoPmu,
            R::NoSuchEvent(_)
            | R::NotForTasks(_)
            | R::NoCoreType
            | R::NoPerfEvents(_)
            | R::NoThreadInheritance(_)
            | R::NoSuchFence(_)
            | R::NeedsSyscall(_) => ErrorKind::Unsupported,
            R::Denied { .. } => ErrorKind::PermissionDenied,
            R::Seccomp(_) => ErrorKind::Seccomp,
            R::GroupFull { .. } | R::TooFewRegisters { .. } | R::TooManyForReader { .. } => {
                ErrorKind::TooManyEvents
            }
            R::Busy(_) | R::ThreadsKeepStarting(_) | R::Uncalibrated(_) | R::UnsteadyCost => {
                ErrorKind::Busy
            }
            R::Descriptors { .. } => ErrorKind::DescriptorLimit,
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
        use Refusal as R;
        match self.refusal {
            R::NoPmu(errno)
            | R::NoSuchEvent(errno)
            | R::NotForTasks(errno)
            | R::NoPerfEvents(errno)
            | R::NoThreadInheritance(errno)
            | R::Denied { errno, .. }
            | R::Seccomp(errno)
            | R::GroupFull { errno, .. }
            | R::Busy(Some(errno))
            | R::Descriptors { errno, .. }
            | R::LockedMemory(errno)
            | R::NoSuchCpu(_, Some(errno))
            | R::NoThreadList(_, errno)
            | R::Os(errno) => Some(errno.0),
            R::NoSuchProcess(_) => Some(libc::ESRCH),
            _ => None,
        }
    }
}

/// Explains a failed `perf_event_open`, after `fitted` events of the group had opened.
/// One errno has many causes, so this tries simpler requests to tell them apart.
pub(super) fn of_open(
    event: Event,
    encoding: Encoding,
    placement: Placement,
    fitted: usize,
    errno: Errno,
) -> Error {
    let refusal = match errno.0 {
        libc::EMFILE | libc::ENFILE => out_of_descriptors(errno),
        libc::ESRCH => Refusal::NoSuchProcess(placement.target),
        // Newer kernels answer so for a member if the thread has exited since its leader opened.
        libc::ENODEV if matches!(placement.open(DUMMY, None), Err(Errno(libc::ESRCH))) => {
            Refusal::NoSuchProcess(placement.target)
        }
        libc::EBUSY => Refusal::Busy(Some(errno)),
        libc::EPERM if has_seccomp_filter() => Refusal::Seccomp(errno),
        libc::ENOSYS if has_seccomp_filter() && paranoid_level().is_some() => {
            Refusal::Seccomp(errno)
        }
        libc::ENOSYS => Refusal::NoPerfEvents(errno),
        libc::EACCES | libc::EPERM => Refusal::Denied {
            errno,
            denial: denial(event, encoding, placement),
            no_pmu: encoding.is_hardware() && lacks_pmu(),
        },
        libc::EINVAL | libc::ENOSPC | libc::E2BIG if fitted > 0 && placement.opens(encoding) => {
            Refusal::GroupFull { fitted, errno }
        }
        libc::ENOENT | libc::ENODEV | libc::ENXIO | libc::EOPNOTSUPP | libc::EINVAL => {
            let on_cpu = matches!(placement.scope, Scope::Cpu(_));
            let with_processes = Placement {
                inherit: Inherit::ThreadsAndProcesses,
                ..placement
            };
            if errno.0 == libc::ENODEV && !Placement::THIS_THREAD.opens(DUMMY) {
                Refusal::NoPerfEvents(errno)
            } else if on_cpu
                && placement
                    .open(DUMMY, None)
                    .is_err_and(|errno| matches!(errno.0, libc::EINVAL | libc::ENODEV))
            {
                Refusal::NoSuchCpu(placement.target, Some(errno))
            } else if errno.0 == libc::EINVAL
                && placement.inherit == Inherit::Threads
                && with_processes.opens(encoding)
            {
                Refusal::NoThreadInheritance(errno)
            } else if encoding.pmu == Pmu::Other && errno.0 == libc::EINVAL && !on_cpu {
                Refusal::NotForTasks(errno)
            } else if encoding.is_hardware() && lacks_pmu() {
                Refusal::NoPmu(errno)
            } else {
                Refusal::NoSuchEvent(errno)
            }
        }
        _ => Refusal::Os(errno),
    };
    refusal.of(event)
}

/// Explains a pinned group that opened but could not get its registers.
pub(super) fn of_full_pmu(tallies: &[PlannedEvent]) -> Error {
    let hardware = tallies.iter().filter(|tally| tally.is_hardware());
    let needed = hardware
        .clone()
        .map(|tally| 1 + usize::from(tally.subtracted.is_some()))
        .sum();
    let refusal = if hardware.count() > 1 {
        Refusal::TooFewRegisters {
            needed,
            watchdog: setting("/proc/sys/kernel/nmi_watchdog") == Some(1),
        }
    } else {
        Refusal::Busy(None)
    };
    refusal.of(tallies[0].event)
}

pub(super) fn out_of_descriptors(errno: Errno) -> Refusal {
    Refusal::Descriptors {
        errno,
        limit: sys::descriptor_limit().filter(|_| errno.0 == libc::EMFILE),
    }
}

/// A software event that counts nothing, and opens wherever perf events work at all.
pub(super) const DUMMY: Encoding = Encoding {
    pmu: Pmu::Software,
    pmu_type: 1,
    config: 9,
    ..Encoding::INSTRUCTIONS
};

fn denial(event: Event, encoding: Encoding, placement: Placement) -> Denial {
    let allowed = match placement.scope {
        Scope::Cpu(_) => 0,
        _ if encoding.kernel => 1,
        _ => 2,
    };
    let works_on_this_thread = || {
        Placement::THIS_THREAD
            .open(
                Encoding {
                    kernel: encoding.kernel,
                    ..DUMMY
                },
                None,
            )
            .is_ok()
    };
    match paranoid_level() {
        _ if matches!(placement.scope, Scope::Thread(_)) && works_on_this_thread() => {
            Denial::NotOurs(placement.target)
        }
        Some(level) if level > allowed => {
            let user_mode_would_do = level == 2 && allowed == 1 && event.has_user_mode();
            Denial::Paranoid {
                level,
                allowed,
                user_mode_would_do,
            }
        }
        _ => Denial::Unexplained,
    }
}

fn lacks_pmu() -> bool {
    match Placement::THIS_THREAD.open(Encoding::INSTRUCTIONS, None) {
        Ok(_) => false,
        // Permission is checked before the PMU is looked up, so a denial shows nothing.
        Err(Errno(libc::EACCES | libc::EPERM)) => sysfs_lacks_core_pmu(),
        Err(Errno(errno)) => matches!(
            errno,
            libc::ENOENT | libc::ENODEV | libc::ENXIO | libc::EOPNOTSUPP
        ),
    }
}

fn sysfs_lacks_core_pmu() -> bool {
    fs::read_dir("/sys/bus/event_source/devices").is_ok_and(|pmus| {
        !pmus
            .flatten()
            .any(|pmu| pmu.file_name() == "cpu" || pmu.path().join("cpus").exists())
    })
}

fn has_seccomp_filter() -> bool {
    let Ok(status) = fs::read_to_string("/proc/thread-self/status") else {
        return false;
    };
    status.lines().any(|line| {
        line.strip_prefix("Seccomp:")
            .is_some_and(|mode| mode.trim() != "0")
    })
}

fn paranoid_level() -> Option<i32> {
    setting("/proc/sys/kernel/perf_event_paranoid")
}

fn setting(path: &str) -> Option<i32> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}
