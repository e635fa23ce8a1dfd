//! Stand-ins for platforms without perf events.

use std::collections::BTreeSet;
use std::ops::Range;

use super::errno::Errno;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ProcessMark(());

impl ProcessMark {
    pub fn new() -> Result<Self, Errno> {
        Err(Errno(libc::ENOSYS))
    }

    pub fn is_forked(&self) -> bool {
        false
    }
}

pub(crate) fn monotonic_nanos() -> u64 {
    static ORIGIN: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    ORIGIN
        .get_or_init(std::time::Instant::now)
        .elapsed()
        .as_nanos() as u64
}

pub(crate) fn descriptor_limit() -> Option<usize> {
    None
}

pub(crate) fn allowed_cpus() -> Result<BTreeSet<u32>, Errno> {
    Err(Errno(libc::ENOSYS))
}

pub(crate) fn allow_cpus(_: &BTreeSet<u32>) -> Result<(), Errno> {
    Err(Errno(libc::ENOSYS))
}

pub(crate) fn file_size_limit() -> Option<u64> {
    None
}

pub(crate) fn thread_id() -> u32 {
    0
}

pub(crate) fn try_lock(_: &std::fs::File) -> Result<(), Errno> {
    Err(Errno(libc::ENOSYS))
}

pub(crate) fn unlock(_: &std::fs::File) {}

pub(crate) fn at_thread_exit(_: fn()) -> bool {
    false
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scheduling;

impl Scheduling {
    pub fn current() -> Result<Self, Errno> {
        Err(Errno(libc::ENOSYS))
    }

    pub fn is_realtime(self) -> bool {
        false
    }

    pub fn lowest_realtime(self) -> Self {
        self
    }

    pub fn set(self) -> Result<(), Errno> {
        Err(Errno(libc::ENOSYS))
    }
}

pub(crate) fn unlock_memory(_: &Range<usize>) -> Result<(), Errno> {
    Err(Errno(libc::ENOSYS))
}

pub(crate) use unlock_memory as lock_memory;
pub(crate) use unlock_memory as lock_memory_on_fault;

#[cfg(feature = "criterion")]
pub(crate) struct HeldOutput;

#[cfg(feature = "criterion")]
impl HeldOutput {
    pub fn begin() -> std::io::Result<Self> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub fn release(self) -> std::io::Result<Vec<u8>> {
        Ok(Vec::new())
    }
}
