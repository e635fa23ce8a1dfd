//! Answering other threads' `getrandom` calls, through seccomp's user notification.

use std::ffi::{c_int, c_long, c_uint, c_ulong};
use std::io::PipeReader;
use std::mem;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{seccomp_notif, seccomp_notif_resp};

use crate::sys::os::Errno;

/// Each audit architecture that a program here may have, and its number for `getrandom`.
const CALLS: &[(u32, u32)] = if cfg!(any(target_arch = "x86_64", target_arch = "x86")) {
    &[(0xc000_003e, 318), (0x4000_0003, 355)]
} else if cfg!(target_arch = "aarch64") {
    &[(0xc000_00b7, 278), (0x4000_0028, 384)]
} else if cfg!(target_arch = "powerpc64") {
    &[(0xc000_0015, 359), (0x8000_0015, 359)]
} else {
    // RISC-V and LoongArch.
    &[(0xc000_00f3, 278), (0xc000_0102, 278)]
};

const RECEIVE: libc::Ioctl = libc::_IOWR::<seccomp_notif>(b'!' as u32, 0);
const SEND: libc::Ioctl = libc::_IOWR::<seccomp_notif_resp>(b'!' as u32, 1);
const IS_WAITING: libc::Ioctl = libc::_IOW::<u64>(b'!' as u32, 2);

/// A call whose thread waits for an answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    id: u64,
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

pub(crate) struct Listener(OwnedFd);

impl Listener {
    /// From now on, `getrandom` in this thread and all that it starts waits for the listener.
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

    /// The next call, or `None` once `until` is closed or no thread has the filter.
    pub fn next(&self, until: Option<&PipeReader>) -> Option<Request> {
        loop {
            let [calls, ended] = poll(
                [self.0.as_raw_fd(), until.map_or(-1, |it| it.as_raw_fd())],
                -1,
            );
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
                Ok(_) => {
                    return Some(Request {
                        id: call.id,
                        thread: call.pid,
                        instruction: call.data.instruction_pointer as usize,
                        buffer: call.data.args[0] as usize,
                        length: call.data.args[1] as usize,
                        flags: call.data.args[2] as u32,
                    });
                }
                Err(Errno(libc::EINTR | libc::ENOENT)) => {}
                Err(_) => return None,
            }
        }
    }

    /// Writes into the caller's buffer, and returns how many bytes it took.
    pub fn fill(&self, request: &Request, offset: usize, bytes: &[u8]) -> Result<usize, Errno> {
        let part = |base: usize| libc::iovec {
            iov_base: base as *mut _,
            iov_len: bytes.len(),
        };
        let from = part(bytes.as_ptr() as usize);
        let to = part(request.buffer.wrapping_add(offset));
        // SAFETY: the id and `bytes` are readable. The caller is still waiting, and asked for its
        // buffer to be written.
        unsafe {
            Errno::check(libc::ioctl(self.0.as_raw_fd(), IS_WAITING, &request.id))?;
            let thread = request.thread as libc::pid_t;
            Errno::check(libc::process_vm_writev(thread, &from, 1, &to, 1, 0)).map(|n| n as usize)
        }
    }

    /// Returns whether the caller was still there to take it.
    pub fn answer(&self, request: &Request, answer: Answer) -> bool {
        const CONTINUE: u32 = 1;
        let (val, error, flags) = match answer {
            Answer::Filled(length) => (length as i64, 0, 0),
            Answer::Fail(Errno(errno)) => (0, -errno, 0),
            Answer::AskKernel => (0, 0, CONTINUE),
        };
        let id = request.id;
        let mut response = seccomp_notif_resp {
            id,
            val,
            error,
            flags,
        };
        // SAFETY: `response` is of the request's type.
        unsafe { libc::ioctl(self.0.as_raw_fd(), SEND, &raw mut response) == 0 }
    }

    /// Whether some thread still has the filter, after a moment for those that are exiting.
    pub fn is_in_use(&self) -> bool {
        poll([self.0.as_raw_fd()], 100)[0] & libc::POLLHUP == 0
    }

    /// With no listener, `getrandom` would fail. This leaves a process behind that passes every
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
        while let Some(request) = self.next(None) {
            self.answer(&request, Answer::AskKernel);
        }
        // SAFETY: the call takes no pointer.
        unsafe { libc::_exit(0) }
    }
}

fn install_filter(flags: c_ulong) -> Result<Listener, Errno> {
    const USER_NOTIF: u32 = 0x7fc0_0000;
    const NEW_LISTENER: c_ulong = 1 << 3;
    let step = |code: u32, k, jf| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let load = |offset: usize| step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset as u32, 0);
    let skip_unless = |value, steps| step(libc::BPF_JMP | libc::BPF_JEQ, value, steps);
    let mut steps = Vec::new();
    for &(architecture, number) in CALLS {
        steps.extend([
            load(mem::offset_of!(libc::seccomp_data, arch)),
            skip_unless(architecture, 3),
            load(mem::offset_of!(libc::seccomp_data, nr)),
            skip_unless(number, 1),
            step(libc::BPF_RET, USER_NOTIF, 0),
        ]);
    }
    steps.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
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
        // SAFETY: the descriptor is new, and nothing else owns it.
        fd => Ok(Listener(unsafe { OwnedFd::from_raw_fd(fd as c_int) })),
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
