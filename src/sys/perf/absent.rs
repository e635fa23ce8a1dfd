//! Stand-in for platforms without perf events.

use super::request::{Attributes, PerfTarget};
use crate::sys::os::Errno;

#[derive(Debug)]
pub(crate) enum EventFd {}

impl EventFd {
    pub fn open(_: &Attributes, _: PerfTarget, _: Option<&Self>) -> Result<Self, Errno> {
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
