//! What a handler is told about its signal.

use std::ffi::c_int;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct SignalInfo(libc::siginfo_t);

const _: () = assert!(size_of::<SignalInfo>() == 128);

impl SignalInfo {
    pub fn code(&self) -> c_int {
        self.0.si_code
    }

    /// Whether the thread's instruction has failed, and would fail again.
    pub fn is_fault(&self) -> bool {
        const FAULTS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL];
        FAULTS.contains(&self.0.si_signo) && self.code() > 0
    }

    /// If the signal names the instruction at `old`, as SIGFPE and SIGSYS do, it now names `new`.
    pub fn move_instruction(&mut self, old: u64, new: u64) {
        const ADDRESS_WORD: usize = 2;
        let is_from_kernel = self.code() > 0;
        // SAFETY: the structure is 128 bytes of integers, aligned for words.
        let words = unsafe { &mut *(&raw mut self.0).cast::<[u64; 16]>() };
        if is_from_kernel && words[ADDRESS_WORD] == old {
            words[ADDRESS_WORD] = new;
        }
    }
}
