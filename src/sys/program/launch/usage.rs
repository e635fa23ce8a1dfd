//! The kernel's account of a command that has ended.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::{io, mem};

use super::account::Usage;

/// The kernel counts what a process held before its exec in its peak. After `posix_spawn` that is
/// all of this program's memory, and after `fork` only the pages that it has written.
pub fn start_by_fork(command: &mut Command) {
    // SAFETY: the hook does nothing. The standard library forks for any command that has one.
    unsafe { command.pre_exec(|| Ok(())) };
}

/// Waits for the child, and gives what it and the descendants that it waited for have used.
pub fn wait_with_usage(child: Child) -> io::Result<(ExitStatus, Option<Usage>)> {
    // SAFETY: zeroes are a valid `rusage`.
    let (mut status, mut usage) = (0, unsafe { mem::zeroed::<libc::rusage>() });
    // SAFETY: `status` and `usage` are writable.
    while unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let nanos = |time: libc::timeval| (time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64) * 1000;
    let usage = Usage {
        user_nanos: nanos(usage.ru_utime),
        system_nanos: nanos(usage.ru_stime),
        peak_bytes: usage.ru_maxrss as u64 * 1024,
    };
    Ok((ExitStatus::from_raw(status), Some(usage)))
}
