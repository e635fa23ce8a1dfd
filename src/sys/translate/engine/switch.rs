//! The three crossings between translated and native code.

use std::arch::naked_asm;
use std::arch::x86_64::_xgetbv;
use std::mem::offset_of;

use super::context::Context;
use crate::sys::os::raw::{Mask, mask_of};

/// Run natively, it returns 0. In a region the translator puts its own routine in this one's place,
/// which returns its context's address to the caller's original code, so the thread goes on natively.
// SAFETY: it follows the C calling convention. The text after `ret` keeps a linker from merging it
// with another function that returns 0.
#[unsafe(naked)]
pub(super) extern "C" fn step_out() -> usize {
    naked_asm!("xor eax, eax", "ret", ".ascii \"pmcount: step out\"")
}

/// Returns into the translation of the caller.
///
/// # Safety
/// The thread must be running natively, hold the translator, and have no borrow of its cache.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn step_in(context: &'static Context) {
    naked_asm!("jmp [rdi + {enter}]", enter = const offset_of!(Context, enter))
}

/// Those that an instruction raises. The kernel ends a process that has one of them blocked.
const SYNCHRONOUS: [i32; 6] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGSYS,
];

pub(super) static ASYNCHRONOUS_SIGNALS: Mask = !mask_of(&SYNCHRONOUS);

/// Saves the program's state, calls the dispatcher on the translator's own stack, and restores it all.
///
/// Signals wait while that stack is in use, so handlers run on the stack that the program gave them.
///
/// # Safety
/// Only a cache's `dispatch` routine may jump here, with its context in `rcx` and with the program's
/// `rcx` and `r11` saved.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_dispatcher() {
    const DIRECTION_AND_ALIGNMENT_FLAGS: i32 = 1 << 10 | 1 << 18;
    naked_asm!(
        "mov [rcx + {rax}], rax",
        "mov [rcx + {rdi}], rdi",
        "mov [rcx + {rsi}], rsi",
        "mov [rcx + {rdx}], rdx",
        "mov [rcx + {r10}], r10",
        "mov [rcx + {r8}], r8",
        "mov [rcx + {r9}], r9",
        "mov [rcx + {rsp}], rsp",
        "mov r8, rcx",
        // The flags are still the program's. A system call keeps them, and so do `mov` and `lea`.
        "mov eax, {sigprocmask}",
        "mov edi, {block}",
        "lea rsi, [rip + {signals}]",
        "lea rdx, [r8 + {signal_mask}]",
        "mov r10d, 8",
        "syscall",
        "mov rsp, [r8 + {stack_top}]",
        "pushfq",
        "push r8",
        "pushfq",
        "and qword ptr [rsp], {other_flags}",
        "popfq",

        "mov rcx, [r8 + {vector_area}]",
        "mov eax, [r8 + {vector_parts}]",
        "xor edx, edx",
        "test eax, eax",
        "jz 2f",
        "xsave64 [rcx]",
        "jmp 3f",
        "2: fxsave64 [rcx]",
        "3: mov rdi, r8",
        "call [r8 + {dispatch}]",
        "pop r8",
        "mov rcx, [r8 + {vector_area}]",
        "mov eax, [r8 + {vector_parts}]",
        "xor edx, edx",
        "test eax, eax",
        "jz 2f",
        "xrstor64 [rcx]",
        "jmp 3f",
        "2: fxrstor64 [rcx]",

        "3: popfq",
        "mov rsp, [r8 + {rsp}]",
        "mov eax, {sigprocmask}",
        "mov edi, {set_mask}",
        "lea rsi, [r8 + {signal_mask}]",
        "mov edx, 0",
        "mov r10d, 8",
        "syscall",
        "mov rcx, r8",
        "mov rax, [rcx + {rax}]",
        "mov rdi, [rcx + {rdi}]",
        "mov rsi, [rcx + {rsi}]",
        "mov rdx, [rcx + {rdx}]",
        "mov r10, [rcx + {r10}]",
        "mov r8, [rcx + {r8}]",
        "mov r9, [rcx + {r9}]",
        "jmp [rcx + {resume}]",
        rax = const offset_of!(Context, registers.rax),
        rdi = const offset_of!(Context, registers.rdi),
        rsi = const offset_of!(Context, registers.rsi),
        rdx = const offset_of!(Context, registers.rdx),
        r10 = const offset_of!(Context, registers.r10),
        r8 = const offset_of!(Context, registers.r8),
        r9 = const offset_of!(Context, registers.r9),
        rsp = const offset_of!(Context, registers.rsp),
        signal_mask = const offset_of!(Context, signal_mask),
        stack_top = const offset_of!(Context, stack_top),
        vector_area = const offset_of!(Context, vector_area),
        vector_parts = const offset_of!(Context, vector_parts),
        resume = const offset_of!(Context, resume),
        sigprocmask = const libc::SYS_rt_sigprocmask,
        block = const libc::SIG_BLOCK,
        set_mask = const libc::SIG_SETMASK,
        other_flags = const !DIRECTION_AND_ALIGNMENT_FLAGS,
        signals = sym ASYNCHRONOUS_SIGNALS,
        dispatch = const offset_of!(Context, dispatch),
    )
}

/// What `call_dispatcher` saves of the vector and x87 state.
#[derive(Clone, Copy)]
pub(super) struct VectorState {
    /// A mask for `xsave`, or 0 on a CPU that has only `fxsave`.
    pub parts: u32,
    pub bytes: u64,
}

impl VectorState {
    pub fn of_this_cpu() -> Self {
        // The dispatcher changes no protection key and no AMX tile, and tiles take 8 KiB to save.
        const KEYS_AND_TILES: u32 = 1 << 9 | 1 << 17 | 1 << 18;
        const FXSAVE: VectorState = VectorState {
            parts: 0,
            bytes: 512,
        };
        let cpuid = raw_cpuid::CpuId::new();
        let is_enabled = cpuid
            .get_feature_info()
            .is_some_and(|features| features.has_oxsave());
        let Some(state) = cpuid.get_extended_state_info().filter(|_| is_enabled) else {
            return FXSAVE;
        };
        Self {
            // SAFETY: the kernel has enabled `xsave`, and with it `xgetbv`.
            parts: unsafe { _xgetbv(0) } as u32 & !KEYS_AND_TILES,
            bytes: state.xsave_area_size_enabled_features().into(),
        }
    }
}
