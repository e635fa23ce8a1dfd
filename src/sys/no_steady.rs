//! Stand-ins for platforms where a thread cannot be steadied.

use std::ops::Range;

use super::Errno;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scheduling {}

impl Scheduling {
    pub fn current() -> Result<Self, Errno> {
        Err(Errno(libc::ENOSYS))
    }

    pub fn is_realtime(self) -> bool {
        match self {}
    }

    pub fn lowest_realtime(self) -> Self {
        self
    }

    pub fn set(self) -> Result<(), Errno> {
        match self {}
    }
}

pub(crate) fn unlock(_: &Range<usize>) -> Result<(), Errno> {
    Err(Errno(libc::ENOSYS))
}

pub(crate) use {unlock as lock_now, unlock as lock_on_fault};
