//! The three crossings between translated and native code.

use std::arch::x86_64::_xgetbv;
use std::arch::{asm, naked_asm};
use std::mem::offset_of;

use crate::sys::os::raw::{Mask, change_mask, mask_of};

/// Run natively, it goes to `r11` with 0 in `rax`. In a region the translator puts its own routine in
/// this one's place, which gives the translator's address and goes to the original code at `r11`.
///
/// # Safety
/// Only [`step_out`] may jump here.
// The text keeps a linker from merging it with another function.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn way_out() {
    naked_asm!("xor eax, eax", "jmp r11", ".ascii \"pmcount: step out\"")
}

/// Has the thread go on natively. Returns the address of the translator that it was running in, or 0.
///
/// Neither crossing is a call. Its return would be to other code than the CPU expects.
#[inline(always)]
pub(super) fn step_out() -> usize {
    let translator;
    // SAFETY: `way_out` or its stand-in comes back to the label, with no more changed than a call may.
    unsafe {
        asm!("lea r11, [rip + 2f]", "jmp {}", "2:", sym way_out, out("rax") translator, clobber_abi("C"));
    }
    translator
}

/// Goes on in the copy of the code that follows.
///
/// # Safety
/// The thread must be running natively, and hold the translator that `enter` is a routine of.
#[inline(always)]
pub(super) unsafe fn step_in(enter: u64) {
    // SAFETY: the caller's promise. The copy does what the original would.
    unsafe { asm!("lea r11, [rip + 2f]", "jmp rax", "2:", in("rax") enter, clobber_abi("C")) };
}

/// Runs `work` on another stack, for a thread whose own may be tiny.
///
/// # Safety
/// `top` must be aligned, and the end of enough memory that nothing else uses. `work` must not unwind.
pub(super) unsafe fn run_on_stack(top: u64, mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    // Handlers must run on the stack that the program gave them.
    let mask = change_mask(libc::SIG_BLOCK, ASYNCHRONOUS_SIGNALS);
    // SAFETY: the caller's promise. The callee keeps `r12`.
    unsafe {
        asm!(
            "xchg r12, rsp",
            "call {run}",
            "mov rsp, r12",
            run = sym run,
            inout("r12") top => _,
            in("rdi") &raw mut work,
            clobber_abi("C"),
        );
    }
    let _ = mask.and_then(|mask| change_mask(libc::SIG_SETMASK, mask));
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

pub(super) const ASYNCHRONOUS_SIGNALS: Mask = !mask_of(&SYNCHRONOUS);

/// What lies at the top of a translator's stack, for [`call_dispatcher`]. The vector area follows it.
#[repr(C, align(64))]
pub(super) struct StackTop {
    pub dispatch: usize,
    /// Which parts of the vector and x87 state are saved; 0 parts means `fxsave`.
    pub vector_parts: u32,
}

/// Saves the program's flags and vector registers, calls the dispatcher, and restores them.
///
/// # Safety
/// Only a cache's trap may call it, from just below a [`StackTop`] and with its translator in `rdi`.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_dispatcher() {
    const TRAP_DIRECTION_AND_ALIGNMENT_FLAGS: i32 = 1 << 8 | 1 << 10 | 1 << 18;
    // The return address and the flags lie between the stack pointer and the top.
    const TOP: usize = 16;
    naked_asm!(
        "pushfq",
        "pushfq",
        "and qword ptr [rsp], {other_flags}",
        "popfq",

        "mov eax, [rsp + {vector_parts}]",
        "xor edx, edx",
        "test eax, eax",
        "jz 2f",
        "xsave64 [rsp + {vector_area}]",
        "jmp 3f",
        "2: fxsave64 [rsp + {vector_area}]",
        "3: call [rsp + {dispatch}]",
        "mov eax, [rsp + {vector_parts}]",
        "xor edx, edx",
        "test eax, eax",
        "jz 2f",
        "xrstor64 [rsp + {vector_area}]",
        "jmp 3f",
        "2: fxrstor64 [rsp + {vector_area}]",

        "3: popfq",
        "ret",
        other_flags = const !TRAP_DIRECTION_AND_ALIGNMENT_FLAGS,
        dispatch = const TOP + offset_of!(StackTop, dispatch),
        vector_parts = const TOP + offset_of!(StackTop, vector_parts),
        vector_area = const TOP + size_of::<StackTop>(),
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
