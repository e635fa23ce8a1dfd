//! One traced thread. The calls fail with ESRCH once it has been killed.

use std::ffi::c_int;
use std::fmt;
use std::mem::MaybeUninit;

use crate::sys::os::Errno;
#[cfg(has_translator)]
use crate::sys::os::{
    raw::{MASK_BYTES, Mask},
    signal_info::SignalInfo,
};

pub(crate) type UserRegs = libc::user_regs_struct;

/// A thread's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tracee(pub u32);

/// How far a stopped thread is to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resume {
    Continue,
    /// One instruction, or into the handler of the signal that it is given.
    Step,
    /// To the start or the end of a system call.
    ToSyscall,
    /// Nowhere, until its process is continued.
    Listen,
    Detach,
}

/// A thread's setting for syscall user dispatch, as `ptrace` has it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct UserDispatch {
    mode: u64,
    selector: u64,
    start: u64,
    length: u64,
}

impl Tracee {
    /// Traces it and every thread and process that it starts. They die with the calling thread.
    pub fn seize(self) -> Result<(), Errno> {
        let options = libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_EXITKILL;
        // SAFETY: the request takes no pointer.
        unsafe { self.request(libc::PTRACE_SEIZE, 0, options as u64) }
    }

    /// Has it stop soon, wherever it is.
    pub fn interrupt(self) -> Result<(), Errno> {
        // SAFETY: the request takes no pointer.
        unsafe { self.request(libc::PTRACE_INTERRUPT, 0, 0) }
    }

    /// The signal is delivered only if the thread has stopped for one.
    pub fn resume(self, how: Resume, signal: Option<c_int>) -> Result<(), Errno> {
        let request = match how {
            Resume::Continue => libc::PTRACE_CONT,
            Resume::Step => libc::PTRACE_SINGLESTEP,
            Resume::ToSyscall => libc::PTRACE_SYSCALL,
            Resume::Listen => libc::PTRACE_LISTEN,
            Resume::Detach => libc::PTRACE_DETACH,
        };
        // SAFETY: these requests take no pointer.
        unsafe { self.request(request, 0, signal.unwrap_or(0) as u64) }
    }

    pub fn send(self, signal: c_int) -> Result<(), Errno> {
        // SAFETY: the call takes no pointer.
        Errno::check(unsafe { libc::syscall(libc::SYS_tkill, self.0, signal) }).map(drop)
    }

    #[cfg(linux_x86_64)]
    pub fn registers(self) -> Result<UserRegs, Errno> {
        // SAFETY: the request fills in this type.
        unsafe { self.get(libc::PTRACE_GETREGS, 0) }
    }

    #[cfg(linux_x86_64)]
    pub fn set_registers(self, registers: &UserRegs) -> Result<(), Errno> {
        // SAFETY: the request reads this type.
        unsafe { self.request(libc::PTRACE_SETREGS, 0, &raw const *registers as u64) }
    }

    /// Changes registers, from `x<first>` on.
    #[cfg(linux_aarch64)]
    pub(super) fn change_registers(self, first: usize, values: &[u64]) -> Result<(), Errno> {
        let mut words = [0; size_of::<UserRegs>() / 8];
        let transfer = |request, words: &mut [u64]| {
            let mut buffer = libc::iovec {
                iov_base: words.as_mut_ptr().cast(),
                iov_len: size_of_val(words),
            };
            // SAFETY: the request reads or fills in the buffer, and no more.
            unsafe { self.request(request, libc::NT_PRSTATUS as u64, &raw mut buffer as u64) }
        };
        transfer(libc::PTRACE_GETREGSET, &mut words)?;
        words[first..][..values.len()].copy_from_slice(values);
        transfer(libc::PTRACE_SETREGSET, &mut words)
    }

    #[cfg(has_translator)]
    pub fn signal_info(self) -> Result<SignalInfo, Errno> {
        // SAFETY: the request fills in this type.
        unsafe { self.get(libc::PTRACE_GETSIGINFO, 0) }
    }

    #[cfg(has_translator)]
    pub fn set_signal_info(self, info: &SignalInfo) -> Result<(), Errno> {
        // SAFETY: the request reads this type.
        unsafe { self.request(libc::PTRACE_SETSIGINFO, 0, &raw const *info as u64) }
    }

    #[cfg(has_translator)]
    pub fn mask(self) -> Result<Mask, Errno> {
        // SAFETY: the request fills in as many bytes as it is told.
        unsafe { self.get(GET_MASK, MASK_BYTES) }
    }

    #[cfg(has_translator)]
    pub fn set_mask(self, mask: Mask) -> Result<(), Errno> {
        // SAFETY: the request reads as many bytes as it is told.
        unsafe { self.request(SET_MASK, MASK_BYTES, &raw const mask as u64) }
    }

    /// `None` if it is off. This needs Linux 6.4.
    pub fn user_dispatch(self) -> Result<Option<UserDispatch>, Errno> {
        const INCLUSIVE: u64 = 2;
        // SAFETY: the request fills in as many bytes as it is told.
        let mut setting: UserDispatch =
            unsafe { self.get(GET_USER_DISPATCH, size_of::<UserDispatch>() as u64) }?;
        // The kernel keeps a range that is dispatched as the one around it, and refuses to take that back.
        if let (end, true) = setting.start.overflowing_add(setting.length) {
            (setting.mode, setting.start) = (INCLUSIVE, end);
            setting.length = setting.length.wrapping_neg();
        }
        Ok((setting.mode != 0).then_some(setting))
    }

    pub fn set_user_dispatch(self, setting: Option<UserDispatch>) -> Result<(), Errno> {
        let (setting, bytes) = (
            setting.unwrap_or_default(),
            size_of::<UserDispatch>() as u64,
        );
        // SAFETY: the request reads as many bytes as it is told.
        unsafe { self.request(SET_USER_DISPATCH, bytes, &raw const setting as u64) }
    }

    /// The thread that it has just started or, after an exec, the id that it had before.
    pub fn other_in_event(self) -> Result<Self, Errno> {
        // SAFETY: the request fills in one word.
        unsafe { self.get::<u64>(libc::PTRACE_GETEVENTMSG, 0) }.map(|id| Self(id as u32))
    }

    /// Reads a word of its memory, even one that it may not read itself.
    pub fn peek(self, address: u64) -> Result<u64, Errno> {
        // SAFETY: the system call, unlike libc's function, fills in one word.
        unsafe { self.get(libc::PTRACE_PEEKTEXT, address) }
    }

    /// Writes a word of its memory, even one that it may not write itself.
    pub fn poke(self, address: u64, word: u64) -> Result<(), Errno> {
        // SAFETY: the address is in another process.
        unsafe { self.request(libc::PTRACE_POKETEXT, address, word) }
    }

    /// Writes to its memory, if it could do that itself.
    pub fn write<T: Into<u64>>(self, address: u64, words: &[T]) -> Result<(), Errno> {
        let part = |base: usize| libc::iovec {
            iov_base: base as *mut _,
            iov_len: size_of_val(words),
        };
        let (from, to) = (part(words.as_ptr() as usize), part(address as usize));
        // SAFETY: the call takes no pointer, and sends no signal.
        if unsafe { libc::syscall(libc::SYS_tgkill, std::process::id(), self.0, 0) } == 0 {
            return Err(Errno(libc::EPERM));
        }
        // SAFETY: `words` is readable, and the thread is not one of this process's.
        let written = unsafe { libc::process_vm_writev(self.0.cast_signed(), &from, 1, &to, 1, 0) };
        let is_whole = Errno::check(written)? as usize == size_of_val(words);
        is_whole.then_some(()).ok_or(Errno(libc::EFAULT))
    }

    /// # Safety
    /// The request must write no more than a `T`, for which all bytes are valid.
    pub(super) unsafe fn get<T>(self, request: impl Into<i64>, address: u64) -> Result<T, Errno> {
        let mut value = MaybeUninit::<T>::zeroed();
        // SAFETY: the caller's promise.
        unsafe {
            self.request(request, address, value.as_mut_ptr() as u64)?;
            Ok(value.assume_init())
        }
    }

    /// # Safety
    /// `data` must suit the request, if that takes it for a pointer.
    unsafe fn request(self, request: impl Into<i64>, address: u64, data: u64) -> Result<(), Errno> {
        let (request, id) = (request.into(), u64::from(self.0));
        // SAFETY: the caller's promise.
        Errno::check(unsafe { libc::syscall(libc::SYS_ptrace, request, id, address, data) })
            .map(drop)
    }
}

impl fmt::Display for Tracee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

const GET_MASK: i32 = 0x420a;
const SET_MASK: i32 = 0x420b;
const SET_USER_DISPATCH: i32 = 0x4210;
const GET_USER_DISPATCH: i32 = 0x4211;
