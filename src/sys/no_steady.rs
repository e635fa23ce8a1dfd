//! Stand-ins for platforms where a thread cannot be steadied.

use std::ops::Range;

use super::Errno;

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

pub(crate) fn unlock(_: &Range<usize>) -> Result<(), Errno> {
    Err(Errno(libc::ENOSYS))
}

pub(crate) use unlock as lock_now;
pub(crate) use unlock as lock_on_fault;
