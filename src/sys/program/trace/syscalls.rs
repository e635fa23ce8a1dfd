//! The system call at which a traced thread has stopped, in the same terms on every architecture.

use std::ffi::c_long;

use super::tracee::Tracee;
use crate::sys::os::Errno;

/// The audit architecture of this program. Calls of any other have other numbers.
const NATIVE: u32 = if cfg!(linux_x86_64) {
    0xc000_003e
} else {
    0xc000_00b7
};

/// libc does not have this number yet. `futex_wake` comes just before it, and `futex_requeue` just after.
pub(crate) const SYS_FUTEX_WAIT: c_long = 455;

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub number: c_long,
    pub arguments: [u64; 6],
    pub stack_pointer: u64,
}

impl Call {
    /// Whether the call starts a thread or a process.
    pub fn spawns(&self) -> bool {
        #[cfg(linux_x86_64)]
        if [libc::SYS_fork, libc::SYS_vfork].contains(&self.number) {
            return true;
        }
        [libc::SYS_clone, libc::SYS_clone3].contains(&self.number)
    }
}

pub(crate) enum SyscallStop {
    Start(Call),
    /// A negative result is an error's number.
    End(i64),
}

/// The kernel's `ptrace_syscall_info`, which libc has only for glibc.
#[repr(C)]
struct Info {
    stop: u8,
    architecture: u32,
    _instruction_pointer: u64,
    stack_pointer: u64,
    number_or_result: i64,
    arguments: [u64; 6],
}

impl Tracee {
    /// `None` at any other stop, and in a 32-bit call. It needs Linux 5.3.
    pub fn syscall_stop(self) -> Result<Option<SyscallStop>, Errno> {
        let info = self.syscall_info()?;
        Ok(match (info.architecture, info.stop) {
            (NATIVE, 1) => Some(SyscallStop::Start(Call {
                number: info.number_or_result,
                arguments: info.arguments,
                stack_pointer: info.stack_pointer,
            })),
            (NATIVE, 2) => Some(SyscallStop::End(info.number_or_result)),
            _ => None,
        })
    }

    /// `None` for a thread of a 32-bit program.
    pub fn native_stack_pointer(self) -> Result<Option<u64>, Errno> {
        let info = self.syscall_info()?;
        Ok((info.architecture == NATIVE).then_some(info.stack_pointer))
    }

    /// Replaces all of a call's arguments but the first, whose register holds the result on arm64.
    pub fn set_arguments(self, [_, others @ ..]: &[u64; 6]) -> Result<(), Errno> {
        #[cfg(linux_x86_64)]
        {
            let mut all = self.registers()?;
            [all.rsi, all.rdx, all.r10, all.r8, all.r9] = *others;
            self.set_registers(&all)
        }
        #[cfg(linux_aarch64)]
        self.change_registers(1, others)
    }

    fn syscall_info(self) -> Result<Info, Errno> {
        const GET_SYSCALL_INFO: i32 = 0x420e;
        // SAFETY: the request fills in at most as many bytes as it is told, and `Info` is integers.
        unsafe { self.get(GET_SYSCALL_INFO, size_of::<Info>() as u64) }
    }
}
