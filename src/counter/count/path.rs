//! How a reader gets at an event.

use std::fmt;

/// How a reader reads an event. It is chosen once, at open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReadPath {
    /// Straight from the hardware register, with no system call: `rdpmc` on x86-64, and `mrs` on arm64.
    Rdpmc,
    /// With `read(2)`, for the reason given. Counts are as right, but a read takes longer.
    Syscall(Fallback),
    /// From the monotonic clock.
    Clock,
    /// By single-stepping, at about 10 µs an instruction in a virtual machine.
    Stepped,
    /// By running counted copies of the code, at close to full speed.
    Translated,
    /// Not at all: the event is optional and the machine lacks it.
    Absent,
}

/// Why a reader uses `read(2)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fallback {
    /// The kernel keeps the count, so there is no register.
    SoftwareEvent,
    /// The kernel does not let user space read the registers.
    UserReadsOff,
    /// This crate has no user-space read for the architecture.
    Architecture,
    /// A thread can visit another type of core without its registers showing it.
    HybridCpu,
    /// Only one event of a reader can subtract interrupts in user space.
    SeveralSubtractions,
    /// The register of Intel's topdown metrics holds shares, which only the kernel turns into counts.
    TopdownMetric,
}

impl fmt::Display for ReadPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rdpmc => f.pad("rdpmc"),
            Self::Syscall(reason) => f.pad(&format!("read(2), because {reason}")),
            Self::Clock => f.pad("clock"),
            Self::Stepped => f.pad("single-stepping"),
            Self::Translated => f.pad("translation"),
            Self::Absent => f.pad("absent"),
        }
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::SoftwareEvent => "software events have no register",
            Self::UserReadsOff if cfg!(linux_aarch64) => {
                "user-space reads are off (`sysctl kernel.perf_user_access=1` turns them on)"
            }
            Self::UserReadsOff => {
                "user-space reads are off (see /sys/bus/event_source/devices/cpu/rdpmc)"
            }
            Self::Architecture => "this architecture has no user-space read for it",
            Self::HybridCpu => "the CPU has several types of core",
            Self::SeveralSubtractions => "more than one event subtracts interrupts",
            Self::TopdownMetric => "only the kernel can turn a topdown metric into a count",
        })
    }
}
