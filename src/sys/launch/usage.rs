//! The kernel's account of a command that has ended.

use std::os::unix::net::UnixDatagram;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::{env, io, mem, ptr};

use super::account::Usage;

/// What a command's process held before its exec. That is this program's memory, but the kernel
/// keeps it in the command's peak.
pub struct PeakFloor(UnixDatagram);

impl PeakFloor {
    /// The hook also has the command started by `fork`. With `posix_spawn`, the floor would be all
    /// of this program's memory.
    pub fn of(command: &mut Command) -> io::Result<Self> {
        let (ours, theirs) = UnixDatagram::pair()?;
        ours.set_nonblocking(true)?;
        // The exec charges its copy of these to the memory that it is about to replace.
        let variables = env::vars_os().map(|(name, value)| name.len() + value.len());
        let copied: usize = variables.chain(command.get_args().map(|it| it.len())).sum();
        let report = move || {
            // SAFETY: zeroes are a valid `rusage`, and it is writable.
            let usage = unsafe {
                let mut usage: libc::rusage = mem::zeroed();
                libc::getrusage(libc::RUSAGE_SELF, &mut usage);
                usage
            };
            let floor = peak_bytes(&usage) + copied as u64;
            theirs.send(&floor.to_ne_bytes()).map(drop)
        };
        // Code is mapped in large pieces as it first runs, so the figure that counts is taken after
        // a rehearsal of all that follows it.
        let hook = move || {
            report()?;
            // SAFETY: the name is a C string and the list ends in null. An empty name always fails.
            unsafe { libc::execvp(c"".as_ptr(), [c"".as_ptr(), ptr::null()].as_ptr()) };
            report()
        };
        // SAFETY: the hook takes no lock and does not allocate.
        unsafe { command.pre_exec(hook) };
        Ok(Self(ours))
    }

    /// Whether the peak of the run that has just ended may be the floor. Ask once for each run.
    pub fn hides(&self, usage: Usage) -> bool {
        // The exec itself touches some pages, and the kernel's tally of them is approximate.
        const SLACK: u64 = 512 << 10;
        let mut floor = [0; 8];
        while self.0.recv(&mut floor).is_ok() {}
        usage.peak_bytes <= u64::from_ne_bytes(floor) + SLACK
    }
}

fn peak_bytes(usage: &libc::rusage) -> u64 {
    usage.ru_maxrss as u64 * 1024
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
        peak_bytes: peak_bytes(&usage),
    };
    Ok((ExitStatus::from_raw(status), Some(usage)))
}
