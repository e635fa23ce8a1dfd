//! Thin wrappers over ptrace and wait, which unlike nix's accept real-time signals.

use libc::{c_int, c_uint, user_regs_struct};
use nix::errno::Errno;
use nix::sys::ptrace;
use nix::unistd::Pid;

#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// With the status that `wait` gave.
    Gone(c_int),
    /// The entry to a syscall, or the exit from one.
    Syscall,
    Event(c_int),
    Signal(c_int),
}

#[derive(Clone, Copy)]
pub enum Resume {
    Freely,
    OneInstruction,
    ToSyscall,
}

/// Waits for one thread, or for any that the calling thread traces.
pub fn wait(thread: Option<Pid>) -> nix::Result<(Pid, Stop)> {
    let (target, mut status) = (thread.map_or(-1, Pid::as_raw), 0);
    let thread = loop {
        // SAFETY: `status` is a live integer.
        let waited =
            unsafe { libc::waitpid(target, &mut status, libc::__WALL | libc::__WNOTHREAD) };
        match Errno::result(waited) {
            Err(Errno::EINTR) => {}
            other => break Pid::from_raw(other?),
        }
    };
    let stop = match (libc::WSTOPSIG(status), status >> 16) {
        _ if !libc::WIFSTOPPED(status) => Stop::Gone(status),
        (signal, _) if signal == libc::SIGTRAP | 0x80 => Stop::Syscall,
        (signal, 0) => Stop::Signal(signal),
        (_, event) => Stop::Event(event),
    };
    Ok((thread, stop))
}

pub fn resume(thread: Pid, how: Resume, signal: c_int) -> nix::Result<()> {
    let request: c_uint = match how {
        Resume::Freely => ptrace::Request::PTRACE_CONT as _,
        Resume::OneInstruction => ptrace::Request::PTRACE_SINGLESTEP as _,
        Resume::ToSyscall => ptrace::Request::PTRACE_SYSCALL as _,
    };
    // SAFETY: these requests take no pointer.
    let result = unsafe { libc::ptrace(request as _, thread.as_raw(), 0_usize, signal as usize) };
    Errno::result(result).map(drop)
}

pub fn instruction_pointer(thread: Pid) -> nix::Result<u64> {
    let offset = std::mem::offset_of!(user_regs_struct, rip);
    ptrace::read_user(thread, offset as ptrace::AddressType).map(|word| word as u64)
}

pub fn send_signal(thread: Pid, signal: c_int) {
    // SAFETY: the syscall takes no pointer.
    unsafe { libc::syscall(libc::SYS_tkill, thread.as_raw(), signal) };
}

/// Makes a thread that is stopped at the exit from a syscall run one more.
pub fn inject_syscall(thread: Pid, number: i64, arguments: [u64; 3]) -> nix::Result<()> {
    let saved = ptrace::getregs(thread)?;
    let [rdi, rsi, rdx] = arguments;
    let call = user_regs_struct {
        rip: saved.rip - 2,
        rax: number as u64,
        rdi,
        rsi,
        rdx,
        ..saved
    };
    ptrace::setregs(thread, call)?;
    let mut postponed = Vec::new();
    let mut syscall_stops = 0;
    while syscall_stops < 2 {
        resume(thread, Resume::ToSyscall, 0)?;
        match wait(Some(thread))?.1 {
            Stop::Syscall => syscall_stops += 1,
            Stop::Signal(signal) => postponed.push(signal),
            Stop::Event(_) => {}
            Stop::Gone(_) => return Err(Errno::ESRCH),
        }
    }
    postponed
        .into_iter()
        .for_each(|signal| send_signal(thread, signal));
    ptrace::setregs(thread, saved)
}
