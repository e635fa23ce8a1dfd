//! Stand-ins for platforms without perf events.

use std::collections::BTreeSet;

use super::{Attributes, Errno, Scope};

#[derive(Debug)]
pub(crate) enum EventFd {}

impl EventFd {
    pub fn open(_: &Attributes, _: Scope, _: Option<&Self>) -> Result<Self, Errno> {
        Err(Errno(libc::ENOSYS))
    }

    pub fn enable(&self) -> Result<(), Errno> {
        match *self {}
    }

    pub fn disable(&self) -> Result<(), Errno> {
        match *self {}
    }

    pub fn read(&self, _: &mut [u64]) -> Result<usize, Errno> {
        match *self {}
    }
}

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
