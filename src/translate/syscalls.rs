//! The system calls that every host must see before they are made, and what their arguments mean.

use std::ffi::{c_int, c_long};
use std::ops::Range;

/// Every call that has a [`CallEffect`], but for `madvise`. That matters only to generated code.
pub(crate) const WATCHED: [c_long; 15] = [
    libc::SYS_mmap,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_mprotect,
    libc::SYS_pkey_mprotect,
    libc::SYS_shmat,
    libc::SYS_shmdt,
    libc::SYS_clone,
    libc::SYS_clone3,
    libc::SYS_fork,
    libc::SYS_vfork,
    libc::SYS_exit,
    libc::SYS_rt_sigreturn,
    libc::SYS_arch_prctl,
    libc::SYS_prctl,
];

#[derive(Clone, Copy)]
pub(crate) struct Syscall {
    pub number: c_long,
    pub arguments: [u64; 6],
}

/// What a call does that concerns translation.
pub(crate) enum CallEffect {
    Remap(Remap),
    /// It starts a thread or a process, with these flags of `clone`.
    Spawn(c_int),
    ExitThread,
    ReturnFromHandler,
    EnableShadowStack,
    /// It turns syscall user dispatch on or off. That judges each later call by its address.
    SetUserDispatch {
        is_on: bool,
    },
}

/// A change to what is mapped.
pub(crate) struct Remap {
    changed: [Option<Range<u64>>; 2],
    /// Whether the call asks for pages that can be run.
    pub adds_code: bool,
    /// The new protection, if the call changes nothing else.
    protection: Option<c_int>,
}

impl Remap {
    /// The addresses whose contents or protection may change. A range ends at `u64::MAX` if the call
    /// is not told its length.
    pub fn changed(&self) -> impl Iterator<Item = &Range<u64>> {
        self.changed.iter().flatten()
    }

    /// The pages and their new protection, if the call changes nothing else.
    pub fn protects(&self) -> Option<(Range<u64>, c_int)> {
        self.changed[0].clone().zip(self.protection)
    }
}

impl Syscall {
    /// The kernel ignores the upper half of the number's register.
    pub fn new(number: u64, arguments: [u64; 6]) -> Self {
        let number = c_long::from(number as u32);
        Self { number, arguments }
    }

    pub fn mprotect(arguments: [u64; 6]) -> Self {
        Self::new(libc::SYS_mprotect as u64, arguments)
    }

    pub fn remap(&self) -> Option<Remap> {
        match self.effect(|_, _| false)? {
            CallEffect::Remap(remap) => Some(remap),
            _ => None,
        }
    }

    /// An argument of type `int`.
    pub fn int(&self, position: usize) -> c_int {
        self.arguments[position] as c_int
    }

    /// `read` copies memory of the program's, and says whether it could.
    pub fn effect(&self, read: impl FnOnce(u64, &mut [u8]) -> bool) -> Option<CallEffect> {
        const SHM_EXEC: c_int = 0o100_000;
        /// The last two are `MADV_DONTNEED_LOCKED` and `MADV_GUARD_INSTALL`.
        const WIPING_ADVICE: [c_int; 4] = [libc::MADV_DONTNEED, libc::MADV_FREE, 24, 102];
        const ARCH_SHSTK_ENABLE: c_int = 0x5001;
        const PR_SET_SYSCALL_USER_DISPATCH: c_int = 59;
        let [first, second, third, _, fifth, _] = self.arguments;
        let has = |position, flag| self.int(position) & flag != 0;
        let range = |start: u64, length| Some(start..start.saturating_add(length));
        let protects = [libc::SYS_mprotect, libc::SYS_pkey_mprotect].contains(&self.number);
        let remap = |changed, adds_code| {
            CallEffect::Remap(Remap {
                changed,
                adds_code,
                protection: protects.then_some(self.int(2)),
            })
        };
        let (named, is_executable) = (range(first, second), has(2, libc::PROT_EXEC));
        Some(match self.number {
            libc::SYS_mmap => remap(
                [named.filter(|_| has(3, libc::MAP_FIXED)), None],
                is_executable,
            ),
            libc::SYS_munmap => remap([named, None], false),
            libc::SYS_madvise if WIPING_ADVICE.contains(&self.int(2)) => {
                remap([named, None], false)
            }
            libc::SYS_mprotect | libc::SYS_pkey_mprotect => remap([named, None], is_executable),
            libc::SYS_mremap => {
                let replaced = range(fifth, third).filter(|_| has(3, libc::MREMAP_FIXED));
                remap([named, replaced], false)
            }
            libc::SYS_shmat => {
                let replaced = range(second, u64::MAX).filter(|_| has(2, libc::SHM_REMAP));
                remap([replaced, None], has(2, SHM_EXEC))
            }
            libc::SYS_shmdt => remap([range(first, u64::MAX), None], false),
            libc::SYS_fork => CallEffect::Spawn(0),
            libc::SYS_vfork => CallEffect::Spawn(libc::CLONE_VM),
            libc::SYS_clone => CallEffect::Spawn(self.int(0)),
            libc::SYS_clone3 => {
                // Its arguments start with the flags. If they cannot be read, the call fails.
                let mut flags = [0; 4];
                read(first, &mut flags);
                CallEffect::Spawn(c_int::from_le_bytes(flags))
            }
            libc::SYS_exit => CallEffect::ExitThread,
            libc::SYS_rt_sigreturn => CallEffect::ReturnFromHandler,
            libc::SYS_arch_prctl if self.int(0) == ARCH_SHSTK_ENABLE => {
                CallEffect::EnableShadowStack
            }
            libc::SYS_prctl if self.int(0) == PR_SET_SYSCALL_USER_DISPATCH => {
                CallEffect::SetUserDispatch { is_on: second != 0 }
            }
            _ => return None,
        })
    }
}
