//! Answering other threads' system calls, through seccomp's user notification.

use std::ffi::{c_int, c_long, c_uint, c_ulong};
use std::io::{PipeReader, PipeWriter, Read};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Instant;
use std::{io, ptr};

use libc::{seccomp_notif, seccomp_notif_resp};

use super::filter::{self, NotifiedCall};
use crate::sys::os::Errno;

const RECEIVE: libc::Ioctl = libc::_IOWR::<seccomp_notif>(b'!' as u32, 0);
const SEND: libc::Ioctl = libc::_IOWR::<seccomp_notif_resp>(b'!' as u32, 1);
const IS_WAITING: libc::Ioctl = libc::_IOW::<u64>(b'!' as u32, 2);
const SET_FLAGS: libc::Ioctl = libc::_IOW::<u64>(b'!' as u32, 4);

/// A call whose thread waits for an answer.
pub(crate) struct Notification(seccomp_notif);

impl Notification {
    pub fn thread(&self) -> u32 {
        self.0.pid
    }

    pub fn call(&self) -> NotifiedCall {
        filter::decode(&self.0.data)
    }

    /// Reads the caller's memory, and returns how many bytes there were.
    pub fn read(&self, address: usize, bytes: &mut [u8]) -> usize {
        let [to, from] = [bytes.as_mut_ptr() as usize, address].map(|at| part(at, bytes.len()));
        // SAFETY: `bytes` is writable, and the kernel checks the other address.
        let length =
            unsafe { libc::process_vm_readv(self.0.pid as libc::pid_t, &to, 1, &from, 1, 0) };
        length.try_into().unwrap_or(0)
    }

    /// If this [`NotifiedCall::Clone`] creates a thread, where the kernel is to store its id.
    pub fn new_thread_id_address(&self) -> Option<usize> {
        const WANTED: u64 = (libc::CLONE_THREAD | libc::CLONE_PARENT_SETTID) as u64;
        let arguments = self.0.data.args;
        let (flags, address) = if c_long::from(self.0.data.nr) == libc::SYS_clone3 {
            let mut fields = [[0; 8]; 4];
            self.read(arguments[0] as usize, fields.as_flattened_mut());
            let [flags, _pidfd, _child_tid, parent_tid] = fields.map(u64::from_ne_bytes);
            (flags, parent_tid)
        } else {
            (arguments[0], arguments[2])
        };
        (flags & WANTED == WANTED).then_some(address as usize)
    }
}

fn part(address: usize, length: usize) -> libc::iovec {
    libc::iovec {
        iov_base: address as *mut _,
        iov_len: length,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Return(usize),
    Fail(Errno),
    AskKernel,
}

/// How long the listener waits for calls, if some thread still has the filter.
#[derive(Clone, Copy)]
pub(crate) enum Until<'a> {
    Closed(&'a PipeReader),
    Time(Instant),
    Unused,
}

pub(crate) struct Listener {
    descriptor: OwnedFd,
    /// The kernel writes each call to this page, which the standby shares.
    latest: *mut seccomp_notif,
}

// SAFETY: in this process, the page belongs to this value alone.
unsafe impl Send for Listener {}

/// A process that passes every call to the kernel once this one has stopped answering, or has been
/// killed. With no listener, the calls would fail. It ends with the last thread that has the filter.
pub(crate) struct Standby {
    process: libc::pid_t,
    answering: PipeWriter,
}

impl Standby {
    /// Returns whether some thread still has the filter, so that the standby stays.
    pub fn take_over(self, listener: Listener) -> bool {
        let is_in_use = poll([listener.descriptor.as_raw_fd()], 0)[0] & libc::POLLHUP == 0;
        drop(self.answering);
        if !is_in_use {
            // SAFETY: the calls take no pointer, and the child has not been waited for.
            unsafe {
                libc::kill(self.process, libc::SIGKILL);
                libc::waitpid(self.process, ptr::null_mut(), 0);
            }
        }
        is_in_use
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // SAFETY: nothing refers to the page.
        unsafe { libc::munmap(self.latest.cast(), size_of::<seccomp_notif>()) };
    }
}

impl Listener {
    /// From now on, each [`NotifiedCall`] of this thread and of all that it starts waits for the listener.
    pub fn install() -> Result<Self, Errno> {
        // A signal cannot then interrupt a call that is being answered. It needs Linux 5.19.
        const WAIT_KILLABLE: c_ulong = 1 << 5;
        let install = || match install_filter(WAIT_KILLABLE) {
            Err(Errno(libc::EINVAL)) => install_filter(0),
            outcome => outcome,
        };
        match install() {
            Err(Errno(libc::EACCES)) => {
                let [no, yes]: [c_ulong; 2] = [0, 1];
                // SAFETY: the call takes no pointer.
                Errno::check(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, yes, no, no, no) })?;
                install()
            }
            outcome => outcome,
        }
    }

    /// The next call, or `None` once the wait is over.
    pub fn next(&self, until: Until<'_>) -> Option<Notification> {
        loop {
            let (pipe, milliseconds) = match until {
                Until::Closed(pipe) => (pipe.as_raw_fd(), -1),
                Until::Time(end) => (
                    -1,
                    end.checked_duration_since(Instant::now())?.as_millis() as c_int + 1,
                ),
                Until::Unused => (-1, -1),
            };
            let [calls, ended] = poll([self.descriptor.as_raw_fd(), pipe], milliseconds);
            if ended != 0 || calls & (libc::POLLHUP | libc::POLLNVAL) != 0 {
                return None;
            }
            if calls & libc::POLLIN == 0 {
                continue;
            }
            // SAFETY: the page is writable and of the request's type, and the kernel asks for zeroes.
            let received = unsafe {
                self.latest.write_bytes(0, 1);
                Errno::check(libc::ioctl(
                    self.descriptor.as_raw_fd(),
                    RECEIVE,
                    self.latest,
                ))
                .map(|_| self.latest.read())
            };
            match received {
                Ok(call) => return Some(Notification(call)),
                Err(Errno(libc::EINTR | libc::ENOENT)) => {}
                Err(_) => return None,
            }
        }
    }

    /// Writes into the buffer of a [`NotifiedCall::Random`], and returns how many bytes it took.
    pub fn fill(
        &self,
        request: &Notification,
        offset: usize,
        bytes: &[u8],
    ) -> Result<usize, Errno> {
        let NotifiedCall::Random { buffer, length, .. } = request.call() else {
            return Err(Errno(libc::EINVAL));
        };
        let length = bytes.len().min(length.saturating_sub(offset));
        let [from, to] =
            [bytes.as_ptr() as usize, buffer.wrapping_add(offset)].map(|at| part(at, length));
        // SAFETY: the id and `bytes` are readable. The write stays within the buffer that the caller gave
        // the kernel to fill, and the caller is still waiting for that.
        unsafe {
            Errno::check(libc::ioctl(
                self.descriptor.as_raw_fd(),
                IS_WAITING,
                &request.0.id,
            ))?;
            let thread = request.thread() as libc::pid_t;
            Errno::check(libc::process_vm_writev(thread, &from, 1, &to, 1, 0)).map(|n| n as usize)
        }
    }

    /// Returns whether the caller was still there to take it.
    pub fn answer(&self, request: &Notification, answer: Answer) -> bool {
        const CONTINUE: u32 = 1;
        let (val, error, flags) = match answer {
            Answer::Return(value) => (value as i64, 0, 0),
            Answer::Fail(Errno(errno)) => (0, -errno, 0),
            Answer::AskKernel => (0, 0, CONTINUE),
        };
        let id = request.0.id;
        let mut response = seccomp_notif_resp {
            id,
            val,
            error,
            flags,
        };
        // SAFETY: `response` is of the request's type.
        unsafe { libc::ioctl(self.descriptor.as_raw_fd(), SEND, &raw mut response) == 0 }
    }

    pub fn start_standby(&self) -> io::Result<Standby> {
        let (until_abandoned, answering) = io::pipe()?;
        // SAFETY: the child makes only system calls, and exits without returning.
        if let process @ 1.. = Errno::check(unsafe { libc::fork() })? {
            return Ok(Standby { process, answering });
        }
        let kept =
            [self.descriptor.as_raw_fd(), until_abandoned.as_raw_fd()].map(|it| it as c_uint);
        let (low, high) = (kept[0].min(kept[1]), kept[0].max(kept[1]));
        drop(answering);
        // SAFETY: both are C strings, and no descriptor that is closed is used again.
        unsafe {
            // What kills pmcount by its group or by its name must spare the standby.
            libc::setsid();
            libc::prctl(libc::PR_SET_NAME, c"fixed-random".as_ptr());
            libc::chdir(c"/".as_ptr());
            // Close the inherited descriptors, or a pipe from this program would never reach its end.
            for others in [0..low, low + 1..high, high + 1..c_uint::MAX] {
                let close =
                    || libc::syscall(libc::SYS_close_range, others.start, others.end - 1, 0);
                if !others.is_empty() && close() != 0 {
                    (others.start..others.end.min(1024))
                        .for_each(|fd| _ = libc::close(fd as c_int));
                }
            }
        }
        let _ = (&until_abandoned).read_exact(&mut [0]);
        // SAFETY: the parent writes to the page no more. It may have died before it could answer.
        let mut request = Some(Notification(unsafe { self.latest.read() }));
        while let Some(call) = request {
            self.answer(&call, Answer::AskKernel);
            request = self.next(Until::Unused);
        }
        // SAFETY: the call takes no pointer.
        unsafe { libc::_exit(0) }
    }
}

fn install_filter(flags: c_ulong) -> Result<Listener, Errno> {
    const NEW_LISTENER: c_ulong = 1 << 3;
    const SYNC_WAKE_UP: c_ulong = 1;
    let mut steps = filter::steps();
    let program = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    // Some kernels would otherwise turn on a slow speculation mitigation for the command.
    let flags = flags | NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: `program` and its steps outlive the call, which copies them.
    match Errno::check(unsafe {
        libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program)
    })? {
        // A sandbox that fakes the call returns 0, which is standard input and not a listener.
        0 => Err(Errno(libc::ENOSYS)),
        // SAFETY: the descriptor is new, and nothing else owns it. The request takes no pointer, and
        // the kernel picks the page's address.
        fd => unsafe {
            // From Linux 6.6, the caller and the listener then hand their CPU straight to each other.
            libc::ioctl(fd as c_int, SET_FLAGS, SYNC_WAKE_UP);
            let descriptor = OwnedFd::from_raw_fd(fd as c_int);
            let (bytes, access) = (
                size_of::<seccomp_notif>(),
                libc::PROT_READ | libc::PROT_WRITE,
            );
            let sharing = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
            match libc::mmap(ptr::null_mut(), bytes, access, sharing, -1, 0) {
                libc::MAP_FAILED => Err(Errno::last()),
                page => Ok(Listener {
                    descriptor,
                    latest: page.cast(),
                }),
            }
        },
    }
}

fn poll<const N: usize>(descriptors: [c_int; N], milliseconds: c_int) -> [i16; N] {
    let mut entries = descriptors.map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    // SAFETY: there are `N` writable entries. On failure they show no event.
    unsafe { libc::poll(entries.as_mut_ptr(), N as libc::nfds_t, milliseconds) };
    entries.map(|entry| entry.revents)
}

/// `getrandom` itself, and not the vDSO's.
pub(crate) fn random_by_syscall(bytes: &mut [u8]) -> Result<(), Errno> {
    // SAFETY: `bytes` is writable for the length given.
    let result: c_long =
        unsafe { libc::syscall(libc::SYS_getrandom, bytes.as_mut_ptr(), bytes.len(), 0) };
    Errno::check(result).map(drop)
}
