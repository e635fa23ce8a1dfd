//! Finding the cause behind an errno.

use super::placement::{DUMMY, Placement};
use super::planned_event::PlannedEvent;
use crate::counter::refusal::{Denial, Refusal};
use crate::cpu::Sysfs;
use crate::error::Error;
use crate::event::{Encoding, Event, Pmu};
use crate::sys::Modifiers;
use crate::sys::procfs::{Fields, kernel_setting};
use crate::sys::{self, Errno, Inherit, PerfTarget};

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
        // Newer kernels give ENODEV for a member if the thread exited after the leader opened.
        libc::ENODEV if matches!(placement.open(DUMMY, None), Err(Errno(libc::ESRCH))) => {
            Refusal::NoSuchProcess(placement.target)
        }
        libc::EBUSY => Refusal::Busy(Some(errno)),
        libc::EPERM if has_seccomp_filter() => Refusal::Seccomp(errno),
        libc::ENOSYS if has_seccomp_filter() && paranoid_level().is_some() => {
            Refusal::Seccomp(errno)
        }
        libc::ENOSYS => Refusal::NoPerfEvents(errno),
        // Permission is checked before the PMU is looked up, so only sysfs can show that there is none.
        libc::EACCES | libc::EPERM
            if encoding.is_hardware() && Sysfs::system().lacks_core_pmu() =>
        {
            Refusal::DeniedWithNoPmu(errno, denial(event, encoding, placement))
        }
        libc::EACCES | libc::EPERM => Refusal::Denied(errno, denial(event, encoding, placement)),
        libc::ENOSPC if encoding.is_breakpoint() => Refusal::NoDebugRegister(errno),
        libc::EINVAL | libc::ENOSPC | libc::E2BIG if fitted > 0 && placement.opens(encoding) => {
            Refusal::GroupFull(fitted, errno)
        }
        libc::ENOENT | libc::ENODEV | libc::ENXIO | libc::EOPNOTSUPP | libc::EINVAL => {
            let on_cpu = matches!(placement.scope, PerfTarget::Cpu(_));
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
            } else if encoding.is_breakpoint() && matches!(errno.0, libc::EINVAL | libc::EOPNOTSUPP)
            {
                Refusal::BadBreakpoint(errno)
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
pub(super) fn of_full_pmu(members: &[PlannedEvent]) -> Error {
    let hardware = members.iter().filter(|planned| planned.is_hardware());
    let needed = hardware
        .clone()
        .map(|planned| 1 + usize::from(planned.subtracted.is_some()))
        .sum();
    let refusal = match hardware.count() {
        ..=1 => Refusal::Busy(None),
        _ => Refusal::TooFewRegisters { needed },
    };
    refusal.of(members[0].event)
}

pub(crate) fn out_of_descriptors(errno: Errno) -> Refusal {
    let limit = sys::descriptor_limit().filter(|_| errno.0 == libc::EMFILE);
    Refusal::Descriptors(errno, limit)
}

fn denial(event: Event, encoding: Encoding, placement: Placement) -> Denial {
    let allowed = match placement.scope {
        PerfTarget::Cpu(_) => 0,
        _ if encoding.has(Modifiers::KERNEL) => 1,
        _ => 2,
    };
    let dummy = Encoding {
        modifiers: Modifiers::USER.with(encoding.modifiers.among(Modifiers::KERNEL)),
        ..DUMMY
    };
    let works_on_this_thread = || Placement::THIS_THREAD.opens(dummy);
    match paranoid_level() {
        _ if matches!(placement.scope, PerfTarget::Thread(_)) && works_on_this_thread() => {
            Denial::NotOurs(placement.target)
        }
        Some(level) if level > allowed => Denial::Paranoid {
            level,
            allowed,
            user_mode_would_do: level == 2 && allowed == 1 && event.has_user_mode(),
        },
        _ => Denial::Unexplained,
    }
}

fn lacks_pmu() -> bool {
    let opened = Placement::THIS_THREAD.open(Encoding::INSTRUCTIONS, None);
    matches!(
        opened,
        Err(Errno(
            libc::ENOENT | libc::ENODEV | libc::ENXIO | libc::EOPNOTSUPP
        ))
    )
}

fn has_seccomp_filter() -> bool {
    Fields::status("thread-self").has_seccomp() == Some(true)
}

fn paranoid_level() -> Option<i32> {
    kernel_setting("perf_event_paranoid")
}
