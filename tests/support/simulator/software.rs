//! A real software event that stands behind a member of a simulated group.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, FromRawFd};

use nix::errno::Errno;
use nix::unistd::Pid;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

pub struct Software {
    file: File,
    running: bool,
    taken: u64,
}

impl Software {
    pub fn open(wanted: &perf_event_attr, thread: Pid) -> Result<Self, Errno> {
        let mut attr = perf_event_attr {
            type_: wanted.type_,
            size: size_of::<perf_event_attr>() as u32,
            config: wanted.config,
            ..Default::default()
        };
        attr.set_disabled(1);
        attr.set_exclude_user(wanted.exclude_user());
        attr.set_exclude_kernel(wanted.exclude_kernel());
        attr.set_exclude_hv(wanted.exclude_hv());
        let flags = PERF_FLAG_FD_CLOEXEC.into();
        // SAFETY: `attr` is whole and states its own size.
        let fd =
            Errno::result(unsafe { perf_event_open(&mut attr, thread.as_raw(), -1, -1, flags) })?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let file = unsafe { File::from_raw_fd(fd) };
        Ok(Self {
            file,
            running: false,
            taken: 0,
        })
    }

    pub fn set_running(&mut self, running: bool) {
        if running != self.running {
            self.running = running;
            let switch = if running {
                ioctls::ENABLE
            } else {
                ioctls::DISABLE
            };
            // SAFETY: both ioctls take a plain integer.
            unsafe { switch(self.file.as_raw_fd(), 0) };
        }
    }

    /// The count since the last call.
    pub fn take(&mut self) -> u64 {
        let mut bytes = [0; 8];
        self.file
            .read_exact(&mut bytes)
            .expect("reading a software event");
        let total = u64::from_ne_bytes(bytes);
        total - std::mem::replace(&mut self.taken, total)
    }
}
