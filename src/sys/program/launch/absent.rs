//! Stand-ins for platforms where a command can be started, but not steadied.

use std::io::{self, PipeReader};
use std::process::{Child, Command, ExitStatus};

use super::account::{Followed, TaskRecord, Usage};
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
    pub fn open(_: Followed<'_>, _: &[u32]) -> Result<Self, Errno> {
        Err(Errno(libc::ENOSYS))
    }

    pub fn collect(self, _: &PipeReader) -> Vec<TaskRecord> {
        match self {}
    }
}

/// Always `false` on this platform.
pub fn is_used_up(_: i32) -> bool {
    false
}

/// Gives no usage on this platform.
pub fn wait_with_usage(mut child: Child) -> io::Result<(ExitStatus, Option<Usage>)> {
    Ok((child.wait()?, None))
}

/// Returns the status that a shell would show.
pub fn die_like(status: ExitStatus) -> u8 {
    status
        .code()
        .and_then(|code| code.try_into().ok())
        .unwrap_or(1)
}
