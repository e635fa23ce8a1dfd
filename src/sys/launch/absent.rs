//! Stand-ins for platforms where a command can be started, but not steadied.

use std::io::{self, PipeReader};
use std::process::{Child, Command, ExitStatus};

use super::account::{TaskRecord, Usage};
use crate::sys::os::Errno;

pub(crate) fn disable_aslr() -> Result<bool, Errno> {
    Err(Errno(libc::ENOSYS))
}

pub(crate) struct Forwarding;

impl Forwarding {
    pub fn start() -> Self {
        Self
    }

    pub fn send_to(&self, _: Option<u32>) {}
}

/// Does nothing on this platform.
pub fn defer_interruptions() {}

/// Always `None` on this platform.
pub fn interruption() -> Option<ExitStatus> {
    None
}

/// Does nothing on this platform.
pub fn start_by_fork(_: &mut Command) {}

pub(crate) enum TaskLog {}

impl TaskLog {
    pub fn open(_: &[u32]) -> Result<Self, Errno> {
        Err(Errno(libc::ENOSYS))
    }

    pub fn collect(self, _: &PipeReader) -> Vec<TaskRecord> {
        match self {}
    }
}

/// Gives no usage on this platform.
pub fn wait_with_usage(mut child: Child) -> io::Result<(ExitStatus, Option<Usage>)> {
    Ok((child.wait()?, None))
}

pub(crate) fn die_like(status: ExitStatus) -> u8 {
    status
        .code()
        .and_then(|code| code.try_into().ok())
        .unwrap_or(1)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub thread: u32,
    pub instruction: usize,
    pub buffer: usize,
    pub length: usize,
    pub flags: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Filled(usize),
    Fail(Errno),
    AskKernel,
}

pub(crate) enum Listener {}

impl Listener {
    pub fn install() -> Result<Self, Errno> {
        Err(Errno(libc::ENOSYS))
    }

    pub fn next(&self, _: Option<&PipeReader>) -> Option<Request> {
        match *self {}
    }

    pub fn fill(&self, _: &Request, _: usize, _: &[u8]) -> Result<usize, Errno> {
        match *self {}
    }

    pub fn answer(&self, _: &Request, _: Answer) -> bool {
        match *self {}
    }

    pub fn is_in_use(&self) -> bool {
        match *self {}
    }

    pub fn hand_over_to_kernel(self) -> Result<(), Errno> {
        match self {}
    }
}

pub(crate) fn random_by_syscall(_: &mut [u8]) -> Result<(), Errno> {
    Err(Errno(libc::ENOSYS))
}
