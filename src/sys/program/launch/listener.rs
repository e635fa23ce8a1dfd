//! Answering other threads' system calls, through seccomp's user notification.

use std::ffi::{c_int, c_long, c_uint, c_ulong};
use std::io::PipeReader;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Instant;
use std::{io, mem};

use libc::{seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};

use super::filter::{self, Call};
use crate::sys::os::Errno;

const RECEIVE: libc::Ioctl = libc::_IOWR::<seccomp_notif>(b'!' as u32, 0);
const SEND: libc::Ioctl = libc::_IOWR::<seccomp_notif_resp>(b'!' as u32, 1);
const IS_WAITING: libc::Ioctl = libc::_IOW::<u64>(b'!' as u32, 2);
const ADD_DESCRIPTOR: libc::Ioctl = libc::_IOW::<seccomp_notif_addfd>(b'!' as u32, 3);
const SET_FLAGS: libc::Ioctl = libc::_IOW::<u64>(b'!' as u32, 4);

/// A call whose thread waits for an answer.
pub(crate) struct Request(seccomp_notif);

impl Request {
    pub fn thread(&self) -> u32 {
        self.0.pid
    }

    pub fn call(&self) -> Call {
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

    /// If this [`Call::Clone`] creates a thread, where the kernel is to store its id.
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

pub(crate) struct Listener(OwnedFd);

impl Listener {
    /// From now on, each [`Call`] of this thread and of all that it starts waits for the listener.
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
    pub fn next(&self, until: Until<'_>) -> Option<Request> {
        loop {
            let (pipe, milliseconds) = match until {
                Until::Closed(pipe) => (pipe.as_raw_fd(), -1),
                Until::Time(end) => (
                    -1,
                    end.checked_duration_since(Instant::now())?.as_millis() as c_int + 1,
                ),
                Until::Unused => (-1, -1),
            };
            let [calls, ended] = poll([self.0.as_raw_fd(), pipe], milliseconds);
            if ended != 0 || calls & (libc::POLLHUP | libc::POLLNVAL) != 0 {
                return None;
            }
            if calls & libc::POLLIN == 0 {
                continue;
            }
            // SAFETY: zeroes are a valid notification, which the kernel asks for.
            let mut call: seccomp_notif = unsafe { mem::zeroed() };
            // SAFETY: `call` is writable, and of the request's type.
            match Errno::check(unsafe { libc::ioctl(self.0.as_raw_fd(), RECEIVE, &raw mut call) }) {
                Ok(_) => return Some(Request(call)),
                Err(Errno(libc::EINTR | libc::ENOENT)) => {}
                Err(_) => return None,
            }
        }
    }

    /// Writes into the buffer of a [`Call::Random`], and returns how many bytes it took.
    pub fn fill(&self, request: &Request, offset: usize, bytes: &[u8]) -> Result<usize, Errno> {
        let Call::Random { buffer, length, .. } = request.call() else {
            return Err(Errno(libc::EINVAL));
        };
        let length = bytes.len().min(length.saturating_sub(offset));
        let [from, to] =
            [bytes.as_ptr() as usize, buffer.wrapping_add(offset)].map(|at| part(at, length));
        // SAFETY: the id and `bytes` are readable. The write stays within the buffer that the caller gave
        // the kernel to fill, and the caller is still waiting for that.
        unsafe {
            Errno::check(libc::ioctl(self.0.as_raw_fd(), IS_WAITING, &request.0.id))?;
            let thread = request.thread() as libc::pid_t;
            Errno::check(libc::process_vm_writev(thread, &from, 1, &to, 1, 0)).map(|n| n as usize)
        }
    }

    /// Gives the caller of a [`Call::Open`] a descriptor for `file`, and returns its number.
    pub fn give(&self, request: &Request, file: &OwnedFd) -> Result<usize, Errno> {
        let Call::Open { flags, .. } = request.call() else {
            return Err(Errno(libc::EINVAL));
        };
        let addition = seccomp_notif_addfd {
            id: request.0.id,
            flags: 0,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: (flags & libc::O_CLOEXEC) as u32,
        };
        loop {
            // SAFETY: `addition` is of the request's type.
            match Errno::check(unsafe {
                libc::ioctl(self.0.as_raw_fd(), ADD_DESCRIPTOR, &addition)
            }) {
                Err(Errno(libc::EINTR)) => {}
                number => return number.map(|it| it as usize),
            }
        }
    }

    /// Returns whether the caller was still there to take it.
    pub fn answer(&self, request: &Request, answer: Answer) -> bool {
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
        unsafe { libc::ioctl(self.0.as_raw_fd(), SEND, &raw mut response) == 0 }
    }

    /// Whether some thread still has the filter.
    pub fn is_in_use(&self) -> bool {
        poll([self.0.as_raw_fd()], 0)[0] & libc::POLLHUP == 0
    }

    /// With no listener, the calls would fail. This leaves a process behind that passes every
    /// call to the kernel, and ends with the last thread that has the filter.
    pub fn hand_over_to_kernel(self) -> Result<(), Errno> {
        // SAFETY: the child makes only system calls, and exits without returning.
        if Errno::check(unsafe { libc::fork() })? != 0 {
            return Ok(());
        }
        let own = self.0.as_raw_fd() as c_uint;
        // SAFETY: the path is a C string, and no descriptor that is closed is used again.
        unsafe {
            libc::setsid();
            libc::chdir(c"/".as_ptr());
            // Close the inherited descriptors, or a pipe from this program would never reach its end.
            for (first, last) in [(0, own.saturating_sub(1)), (own + 1, c_uint::MAX)] {
                if libc::syscall(libc::SYS_close_range, first, last, 0) != 0 {
                    (first..=last.min(1023)).for_each(|fd| _ = libc::close(fd as c_int));
                }
            }
        }
        while let Some(request) = self.next(Until::Unused) {
            self.answer(&request, Answer::AskKernel);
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
        // SAFETY: the descriptor is new, nothing else owns it, and the request takes no pointer.
        fd => unsafe {
            // From Linux 6.6, the caller and the listener then hand their CPU straight to each other.
            libc::ioctl(fd as c_int, SET_FLAGS, SYNC_WAKE_UP);
            Ok(Listener(OwnedFd::from_raw_fd(fd as c_int)))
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

/// Has each read of a socket wait until its buffer is full, and keeps the writer from running far ahead.
pub(crate) fn fill_reads(reader: &UnixStream, writer: &UnixStream) -> io::Result<()> {
    for (socket, option, bytes) in [
        (reader, libc::SO_RCVLOWAT, c_int::MAX),
        (writer, libc::SO_SNDBUF, 16 << 10),
    ] {
        let (value, size) = (
            (&raw const bytes).cast(),
            size_of::<c_int>() as libc::socklen_t,
        );
        // SAFETY: the value is a readable integer of that size.
        if unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, option, value, size) }
            < 0
        {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
