//! What callers ask of the kernel, in types that exist on every platform.

// Off Linux, and on CPUs without user-space reads, nothing consumes these.
#![cfg_attr(not(has_user_reads), allow(dead_code))]

use super::{Errno, EventFd};

/// The parts of `perf_event_attr` that counting needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attributes {
    pub pmu_type: u32,
    pub config: [u64; 4],
    pub user: bool,
    pub kernel: bool,
    pub hypervisor: bool,
    pub guest: bool,
    pub host: bool,
    pub idle: bool,
    /// Asks for the register to be readable from user space, where that must be asked for.
    pub user_reads: bool,
    /// Takes effect on a group's leader only.
    pub pinned: bool,
    /// Likewise.
    pub exclusive: bool,
    /// Likewise.
    pub enable_on_exec: bool,
    pub inherit: Inherit,
}

/// Whose events are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    ThisThread,
    Thread(i32),
    Cpu(i32),
}

/// Which tasks started later are counted too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Inherit {
    Nothing,
    Threads,
    ThreadsAndProcesses,
}

/// One value that a user-space read produces.
pub(crate) struct Lane<'a> {
    pub event: &'a EventFd,
    pub constant: Option<Constant>,
}

/// A quantity that a fixed piece of code always adds the same amount to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Constant {
    Instructions,
    Branches,
}

/// Why events cannot be read from user space.
#[derive(Clone, Copy, Debug)]
pub(crate) enum MapFailure {
    Architecture,
    /// The kernel maps the page but does not offer the register.
    NotOffered,
    Os(Errno),
}
