//! What callers ask of the kernel, in types that exist on every platform.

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
    /// This and the next two take effect on a group's leader only.
    pub pinned: bool,
    pub exclusive: bool,
    pub enable_on_exec: bool,
    pub inherit: Inherit,
}

/// Whose events are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PerfTarget {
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
