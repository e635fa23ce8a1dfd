//! Holding a command between its fork and its exec, until it is being traced.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Command};

use super::tracee::Tracee;

pub(crate) struct StartGate {
    arrivals: PipeReader,
    announcer: PipeWriter,
    permits: PipeWriter,
}

impl StartGate {
    /// Every later start of `command` waits here.
    pub fn install(command: &mut Command) -> io::Result<Self> {
        let (arrivals, announcer) = io::pipe()?;
        let (permit, permits) = io::pipe()?;
        let child_announcer = announcer.try_clone()?;
        let wait = move || {
            // SAFETY: the call takes no pointer. The child would otherwise wait for ever for a
            // parent that was killed, as it holds both ends of the pipe.
            let die_with_parent = |signal: i32| unsafe {
                libc::prctl(libc::PR_SET_PDEATHSIG, signal as libc::c_ulong)
            };
            die_with_parent(libc::SIGKILL);
            (&child_announcer).write_all(&process::id().to_ne_bytes())?;
            (&permit).read_exact(&mut [0])?;
            die_with_parent(0);
            Ok(())
        };
        // SAFETY: the closure makes only system calls, and neither allocates nor takes a lock.
        unsafe { command.pre_exec(wait) };
        Ok(Self {
            arrivals,
            announcer,
            permits,
        })
    }

    /// The child that is waiting, or `None` if there will be none.
    pub fn arrival(&self) -> io::Result<Option<Tracee>> {
        let mut id = [0; 4];
        (&self.arrivals).read_exact(&mut id)?;
        Ok(Some(Tracee(u32::from_ne_bytes(id))).filter(|child| child.0 != 0))
    }

    /// Says that the command could not be started.
    pub fn cancel(&self) -> io::Result<()> {
        (&self.announcer).write_all(&[0; 4])
    }

    pub fn open(&self) -> io::Result<()> {
        (&self.permits).write_all(&[0])
    }
}
