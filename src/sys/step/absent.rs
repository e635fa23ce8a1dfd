//! Stand-in for platforms where this crate cannot single-step.

use crate::sys::missing::Missing;
use crate::sys::os::Errno;

pub(crate) enum Stepping {}

impl Stepping {
    pub fn begin(_: u64) -> Result<Self, Errno> {
        Err(Errno(libc::ENOSYS))
    }
}

pub(crate) fn steps() -> Result<(u64, u64), Missing> {
    Err(Missing::NotStepping)
}
