//! The x86-64 read routines.
//!
//! An attempt runs straight through and has one exit for every kind of disturbance, so a failed one
//! has a known length. That length is counted from the text below, one instruction to a line.
//!
//! `rdi` points to the [`State`]. An event's page has its lock at offset 8, its index at 12 and its
//! offset at 16. The red zone holds the output pointer at `rsp - 8`, the attempts left at
//! `rsp - 16` and `rbx` at `rsp - 24`. Label 8 is for an index of 0, and 9 for too many attempts.

use std::arch::{asm, naked_asm};
use std::mem::offset_of;

use crate::sys::rdpmc::epoch::Gap;
use crate::sys::rdpmc::fence::Fence;
use crate::sys::rdpmc::snapshot::{Snapshot, Stamp};
use crate::sys::rdpmc::state::{
    ATTEMPTS, Cost, Routines, SUBTRAHEND, State, give_up_all, give_up_first,
};

pub(in crate::sys::rdpmc) const WIDTHS: std::ops::RangeInclusive<u16> = 1..=64;

/// Fences, then reads the register numbered `esi` into `edx:eax`.
macro_rules! fenced_read {
    (cpuid) => {
        lines!(
            "mov [rsp - 24], rbx",
            "xor eax, eax",
            "cpuid",
            "mov ecx, esi",
            "rdpmc",
            "mov rbx, [rsp - 24]"
        )
    };
    (mfence) => {
        lines!("mov ecx, esi", "mfence", "lfence", "rdpmc")
    };
    (lfence) => {
        lines!("mov ecx, esi", "lfence", "rdpmc")
    };
    (serialize) => {
        lines!("mov ecx, esi", "serialize", "rdpmc")
    };
    (none) => {
        lines!("mov ecx, esi", "rdpmc")
    };
}

/// Reads member 0 into `rax`. If nothing disturbed it, `r10` is 0 and the zero flag is set.
macro_rules! first_member {
    (plain, $fence:ident) => {
        lines!(
            "mov r8, [rdi + {page}]",
            "mov r10d, [rdi + r8 + 8]",
            "mov esi, [rdi + r8 + 12]",
            "sub esi, 1",
            "jb 8f",
            fenced_read!($fence),
            "shl rdx, 32",
            "or rax, rdx",
            "and rax, [rdi + {mask}]",
            "xor rax, [rdi + {sign}]",
            "add rax, [rdi + r8 + 16]",
            "sub rax, [rdi + {debt}]",
            "sub r10d, [rdi + r8 + 8]",
        )
    };
    // `r10` sums the locks in its upper half (the loads at offset 4) and the interrupt count in its
    // lower half. Locks only grow, so the changes cannot cancel.
    (subtracting, $fence:ident) => {
        lines!(
            "mov r8, [rdi + {page}]",
            "mov r9, [rdi + {page} + {subtrahend}]",
            "mov r10, [rdi + r8 + 4]",
            "add r10, [rdi + r9 + 4]",
            "mov esi, [rdi + r8 + 12]",
            "sub esi, 1",
            "jb 8f",
            "mov r11d, [rdi + r9 + 12]",
            "sub r11d, 1",
            "jb 8f",
            "mov ecx, r11d",
            "rdpmc",
            "add r10, rax",
            fenced_read!($fence),
            "shl rdx, 32",
            "lea rsi, [rax + rdx]",
            "mov ecx, r11d",
            "rdpmc",
            "sub r10, rax",
            "shl rdx, 32",
            "or rax, rdx",
            "and rax, [rdi + {mask} + {subtrahend}]",
            "xor rax, [rdi + {sign} + {subtrahend}]",
            "sub rax, [rdi + r9 + 16]",
            "and rsi, [rdi + {mask}]",
            "xor rsi, [rdi + {sign}]",
            "add rsi, [rdi + r8 + 16]",
            "sub rsi, [rdi + {debt}]",
            "add rax, rsi",
            "sub r10, [rdi + r8 + 4]",
            "sub r10, [rdi + r9 + 4]",
        )
    };
}

/// The pieces that a failed attempt runs through, apart from member 0.
macro_rules! piece {
    // The first attempt leaves by `first_exit`, so that it need not count attempts. Later
    // ones leave by `later_exit`. The two have the same length.
    (first_exit) => {
        lines!("mov dword ptr [rsp - 16], {attempts} - 1", "jmp 5f")
    };
    (later_exit) => {
        lines!("dec dword ptr [rsp - 16]", "jz 9f")
    };
    (check) => {
        lines!("jnz 3f")
    };
    (pay_first) => {
        lines!(
            "mov rax, [rdi + {first_penalty}]",
            "add [rdi + {debt}], rax",
            "jmp 2b"
        )
    };
    (enter_all) => {
        lines!(
            "mov [rdi + {out_tag}], rdx",
            "mov [rsp - 8], rdi",
            "mov rdi, rsi"
        )
    };
    (to_rest) => {
        lines!("jmp [rdi + {rest}]")
    };
    (store_first) => {
        lines!("mov rsi, [rsp - 8]", "mov [rsi + {out_values}], rax")
    };
    (further_member) => {
        lines!(
            "mov r8, [rdi + {page} + .Lmember]",
            "add r10, [rdi + r8 + 4]",
            "mov ecx, [rdi + r8 + 12]",
            "sub ecx, 1",
            "jb 8f",
            "rdpmc",
            "shl rdx, 32",
            "or rax, rdx",
            "and rax, [rdi + {mask} + .Lmember]",
            "xor rax, [rdi + {sign} + .Lmember]",
            "add rax, [rdi + r8 + 16]",
            "sub rax, [rdi + {debt} + .Lmember]",
            "mov [rsi + {out_values} + .Lmember], rax",
            "sub r10, [rdi + r8 + 4]",
        )
    };
    (exit_all) => {
        lines!("dec dword ptr [rdi + {attempts_left}]", "jz 9f")
    };
    (pay_member) => {
        lines!(
            "mov rax, [rdi + {penalty} + .Lmember]",
            "add [rdi + {debt} + .Lmember], rax"
        )
    };
    (restore_arguments) => {
        lines!(
            "mov rsi, rdi",
            "mov rdi, [rsp - 8]",
            "mov rdx, [rdi + {out_tag}]"
        )
    };
    (retry_all) => {
        lines!(piece!(restore_arguments), "jmp [rsi + {all}]")
    };
}

macro_rules! cost {
    ($($code:expr),* $(,)?) => { const { Cost::of(lines!($($code),*), b'j') } };
}

const _: () = {
    let (first, later) = (cost!(piece!(first_exit)), cost!(piece!(later_exit)));
    assert!(first.instructions == later.instructions && first.branches == later.branches);
};

macro_rules! routine {
    ($give_up:path, $members:expr; $($line:expr),* $(,)?) => {
        naked_asm!(
            ".cfi_startproc",
            $($line,)*
            "jmp {give_up}",
            ".cfi_endproc",
            // Each routine uses only some of the operands, and an unused one is an error.
            "/* {members} {lost} {unsettled} {attempts} {subtrahend} {epoch} {attempts_left} {all} */",
            "/* {rest} {page} {mask} {sign} {debt} {penalty} {first_penalty} */",
            "/* {out_tag} {out_epoch} {out_values} */",
            members = const $members,
            give_up = sym $give_up,
            lost = const Gap::Lost as u8,
            unsettled = const Gap::Unsettled as u8,
            attempts = const ATTEMPTS,
            subtrahend = const 8 * SUBTRAHEND,
            epoch = const offset_of!(State, epoch),
            attempts_left = const offset_of!(State, attempts_left),
            all = const offset_of!(State, all),
            rest = const offset_of!(State, rest),
            page = const offset_of!(State, page),
            mask = const offset_of!(State, mask),
            sign = const offset_of!(State, sign),
            debt = const offset_of!(State, debt),
            penalty = const offset_of!(State, penalty),
            first_penalty = const offset_of!(State, first_penalty),
            out_tag = const offset_of!(Snapshot<()>, tag),
            out_epoch = const offset_of!(Snapshot<()>, epoch),
            out_values = const offset_of!(Snapshot<()>, values),
        )
    };
}

macro_rules! routines {
    ($kind:ident, $fence:ident) => {{
        // SAFETY: it follows the C convention: only scratch registers, the red zone and the state's
        // cells change. `rdpmc` gets only register numbers that the kernel published for this thread.
        #[unsafe(naked)]
        unsafe extern "C" fn first(state: *const ()) -> Stamp {
            routine!(give_up_first, 1;
                first_member!($kind, $fence),
                piece!(check),
                "mov rdx, [rdi + {epoch}]",
                "ret",
                "3:",
                piece!(first_exit),
                "2:",
                first_member!($kind, $fence),
                piece!(check),
                "mov rdx, [rdi + {epoch}]",
                "ret",
                "3:",
                piece!(later_exit),
                "5:",
                piece!(pay_first),
                "8:",
                "mov esi, {lost}",
                "jmp {give_up}",
                "9:",
                "mov esi, {unsettled}",
            )
        }

        // SAFETY: as for `first`. The result's address comes first, and `rest` fills it in.
        #[unsafe(naked)]
        unsafe extern "C" fn all(state: *const (), tag: &'static ()) -> Snapshot<()> {
            routine!(give_up_all, 1;
                piece!(enter_all),
                first_member!($kind, $fence),
                piece!(to_rest),
                "8:",
                "mov ecx, {lost}",
                piece!(restore_arguments),
            )
        }

        Routines {
            first,
            all,
            first_failure: cost!(first_member!($kind, $fence), piece!(check), piece!(later_exit), piece!(pay_first)),
            all_failure: cost!(
                piece!(enter_all),
                first_member!($kind, $fence),
                piece!(to_rest),
                piece!(store_first),
                piece!(check),
                piece!(exit_all),
                piece!(pay_member),
                piece!(retry_all),
            ),
            further_member: cost!(piece!(further_member), piece!(pay_member)),
        }
    }};
}

/// The second half of `all`, unrolled for the number of members. It is jumped to, never called.
// SAFETY: as for `all`, whose registers and red zone it takes over.
#[unsafe(naked)]
pub(in crate::sys::rdpmc) unsafe extern "C" fn rest<const MEMBERS: usize>() {
    routine!(give_up_all, MEMBERS;
        piece!(store_first),
        for_members!("{members} - 1" from 1: further_member),
        piece!(check),
        "mov dword ptr [rdi + {attempts_left}], {attempts}",
        "movups xmm0, [rdi + {epoch}]",
        "movups [rsi + {out_epoch}], xmm0",
        "mov rax, rsi",
        "ret",
        "3:",
        piece!(exit_all),
        for_members!("{members}" from 0: pay_member),
        piece!(retry_all),
        "8:",
        "mov ecx, {lost}",
        "jmp 7f",
        "9:",
        "mov ecx, {unsettled}",
        "7:",
        piece!(restore_arguments),
    )
}

/// The routines for a fence, if it is one of this architecture's.
pub(in crate::sys::rdpmc) fn routines(fence: Fence, subtracting: bool) -> Option<Routines> {
    macro_rules! with {
        ($fence:ident) => {
            Some(if subtracting {
                routines!(subtracting, $fence)
            } else {
                routines!(plain, $fence)
            })
        };
    }
    match fence {
        Fence::Cpuid => with!(cpuid),
        Fence::Mfence => with!(mfence),
        Fence::Lfence => with!(lfence),
        Fence::Serialize => with!(serialize),
        Fence::None => with!(none),
        Fence::Auto | Fence::Isb => None,
    }
}

/// The instructions in one iteration of [`spin`].
pub(crate) const SPIN_INSTRUCTIONS: u64 = 2;

/// A loop whose length is a constant plus [`SPIN_INSTRUCTIONS`] for each iteration.
#[inline(always)]
pub(crate) fn spin(iterations: u64) {
    // SAFETY: the loop touches only its own register and the flags.
    unsafe {
        asm!("2:", "sub {0}, 1", "jae 2b", inout(reg) iterations => _, options(nomem, nostack))
    };
}
