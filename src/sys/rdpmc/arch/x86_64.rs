//! The x86-64 read routines.
//!
//! An attempt runs straight through and has one exit for every kind of disturbance, so a failed one
//! has a known length. That length is counted from the text below, one instruction to a line.
//!
//! `rdi` points to the [`ReadState`], except in a group's routine, where it points to the result and `rsi`
//! to the state. `r11` is the distance from the state to member 0's page. The other members' pages
//! follow that one, and the subtrahend's precedes it. A page has its lock at offset 8, its index at 12
//! and its offset at 16. A load at 4 gives the lock in the upper half, and zeros in the lower.
//!
//! The red zone holds the attempts left at `rsp - 8`, and `rbx` at `rsp - 16`. Label 8 is for an index
//! of 0, and 9 for too many attempts. A routine for member 0 alone leaves `r8` and `r9` as they are.

use std::arch::{asm, naked_asm};
use std::mem::offset_of;

use crate::sys::missing::Missing;
use crate::sys::rdpmc::fence::Fence;
use crate::sys::rdpmc::snapshot::{Snapshot, Stamp};
use crate::sys::rdpmc::state::{
    ATTEMPTS, AttemptCost, ReadRoutines, ReadState, SUBTRAHEND, Shape, give_up_all, give_up_first,
    receiver_distance,
};

pub(in crate::sys::rdpmc) const WIDTHS: std::ops::RangeInclusive<u16> = 1..=64;

/// The width on all but the oldest CPUs. It has shorter routines of its own.
const USUAL_WIDTH: u16 = 48;

/// An arbitrary number. As a result's epoch, it says that the result's length holds the attempts left.
const RETRYING: u64 = 0xd1f3_9c47_6b25_e80f;

/// Joins the parts of one instruction.
macro_rules! op {
    ($($part:expr),*) => { concat!($($part),*) };
}

/// Fences, then reads the register that `$select` puts in `ecx` into `edx:eax`.
macro_rules! fenced_read {
    (cpuid, $select:literal) => {
        lines!(
            "mov [rsp - 16], rbx",
            "xor eax, eax",
            "cpuid",
            $select,
            "rdpmc",
            "mov rbx, [rsp - 16]"
        )
    };
    (mfence, $select:literal) => {
        lines!($select, "mfence", "lfence", "rdpmc")
    };
    (lfence, $select:literal) => {
        lines!($select, "lfence", "rdpmc")
    };
    (serialize, $select:literal) => {
        lines!($select, "serialize", "rdpmc")
    };
    (none, $select:literal) => {
        lines!($select, "rdpmc")
    };
}

/// Sign-extends `edx:eax`, the register of the member at byte offset `$member`, into `$to`.
macro_rules! extend {
    (usual, $state:literal, $member:literal, $to:literal) => {
        lines!(
            "shl rdx, 48",
            "sar rdx, 16",
            op!("lea ", $to, ", [rax + rdx]")
        )
    };
    (any, $state:literal, $member:literal, $to:literal) => {
        lines!(
            "shl rdx, 32",
            op!("lea ", $to, ", [rax + rdx]"),
            op!("mov rcx, [", $state, " + {spare_bits} + ", $member, "]"),
            op!("shl ", $to, ", cl"),
            op!("sar ", $to, ", cl"),
        )
    };
}

/// Reads member 0 into `rax`, with `$extend` after `rdpmc`. If nothing disturbed it, `r10` is 0 and the
/// zero flag is set.
macro_rules! plain_read {
    ($state:literal, $fence:ident, $extend:expr) => {
        lines!(
            op!("mov r11, [", $state, " + {page}]"),
            // One load takes the lock and the index. `rdpmc` ignores the upper half of `rcx`.
            op!("mov r10, [", $state, " + r11 + 8]"),
            op!("add r10, [", $state, " + {index_decrement}]"),
            "jnc 8f",
            fenced_read!($fence, "shld rcx, r10, 32"),
            $extend,
            op!("add rax, [", $state, " + r11 + 16]"),
            op!("sub rax, [", $state, " + {debt}]"),
            op!("sub r10d, [", $state, " + r11 + 8]"),
        )
    };
}

/// The steps of the routine that reads member 0 alone.
///
/// To subtract, it sums the two locks in the upper half of `r10` and the interrupt count in the lower.
/// These only grow, so their changes cannot cancel. While that sum is the one in [`ReadState::memo`], the
/// offsets and the interrupt count are those in the memo too. A failed attempt writes a new memo.
macro_rules! first {
    (attempt, plain, $fence:ident, $width:ident) => {
        plain_read!("rdi", $fence, extend!($width, "rdi", "0", "rax"))
    };
    (succeed, plain) => {
        lines!("mov rdx, [rdi + {epoch}]", "ret")
    };
    (relay, plain) => {
        lines!("mov rsi, rax", first!(relay, subtracting))
    };
    (recover, plain, $width:ident) => {
        ""
    };
    (attempt, subtracting, $fence:ident, $width:ident) => {
        lines!(
            "mov r11, [rdi + {page}]",
            // This comes first, because a signal handler's read may write a new memo.
            "mov r10, [rdi + {memo}]",
            "mov esi, [rdi + r11 + 12]",
            "sub esi, 1",
            "jb 8f",
            fenced_read!($fence, "mov ecx, esi"),
            first!(keep, $width),
            "add rsi, [rdi + {memo} + 8]",
            piece!(read_subtrahend),
            "sub r10, rax",
            "sub r10, [rdi + r11 + 4]",
            "sub r10, [rdi + r11 - 4096 + 4]",
        )
    };
    (succeed, subtracting) => {
        lines!("mov rax, rsi", first!(succeed, plain))
    };
    (relay, subtracting) => {
        lines!("mov rdx, [rdi + {epoch}]", "jmp [rdi - {receiver}]")
    };
    (recover, subtracting, $width:ident) => {
        lines!(
            "mov r10, [rdi + r11 + 4]",
            "add r10, [rdi + r11 - 4096 + 4]",
            piece!(read_subtrahend),
            "add r10, rax",
            extend!($width, "rdi", "{subtrahend}", "rax"),
            "mov rsi, [rdi + r11 + 16]",
            "sub rsi, [rdi + r11 - 4096 + 16]",
            "sub rsi, rax",
            "sub rsi, [rdi + {debt}]",
            first!(memorize, $width),
            // One store, so that a signal handler never finds half a memo.
            "movq xmm0, r10",
            "movq xmm1, rsi",
            "punpcklqdq xmm0, xmm1",
            "movups [rdi + {memo}], xmm0",
        )
    };
    // The register's upper half seldom changes, so it is part of the sum and of the memo too.
    (keep, usual) => {
        lines!("mov esi, eax", "sub r10, rdx")
    };
    (memorize, usual) => {
        lines!(
            "mov ecx, [rdi + r11 + 12]",
            "sub ecx, 1",
            "jb 8f",
            "rdpmc",
            "add r10, rdx",
            "xor eax, eax",
            extend!(usual, "rdi", "0", "rax"),
            "add rsi, rax",
        )
    };
    (keep, any) => {
        extend!(any, "rdi", "0", "rsi")
    };
    (memorize, any) => {
        ""
    };
}

/// Stores a group's member 0. If nothing disturbed it, `r10` is 0 and the zero flag is set.
macro_rules! leader {
    (plain, $fence:ident, $width:ident) => {
        lines!(
            plain_read!("rsi", $fence, extend!($width, "rsi", "0", "rax")),
            "mov [rdi + {out_values}], rax",
        )
    };
    // It keeps no memo, because the retry after each interrupt would show in events such as cycles.
    (subtracting, $fence:ident, $width:ident) => {
        lines!(
            "mov r11, [rsi + {page}]",
            "mov r10, [rsi + r11 + 4]",
            "mov r9d, [rsi + r11 + 12]",
            "sub r9d, 1",
            "jb 8f",
            "add r10, [rsi + r11 - 4096 + 4]",
            "mov r8d, [rsi + r11 - 4096 + 12]",
            "sub r8d, 1",
            "jb 8f",
            "mov ecx, r8d",
            "rdpmc",
            "add r10, rax",
            fenced_read!($fence, "mov ecx, r9d"),
            extend!($width, "rsi", "0", "r9"),
            "mov ecx, r8d",
            "rdpmc",
            "sub r10, rax",
            extend!($width, "rsi", "{subtrahend}", "rax"),
            "sub r9, rax",
            "sub r9, [rsi + r11 - 4096 + 16]",
            "add r9, [rsi + r11 + 16]",
            "sub r9, [rsi + {debt}]",
            "mov [rdi + {out_values}], r9",
            "sub r10, [rsi + r11 + 4]",
            "sub r10, [rsi + r11 - 4096 + 4]",
        )
    };
}

/// The other pieces that a failed attempt runs through.
macro_rules! piece {
    (read_subtrahend) => {
        lines!(
            "mov ecx, [rdi + r11 - 4096 + 12]",
            "sub ecx, 1",
            "jb 8f",
            "rdpmc"
        )
    };
    // The first attempt leaves by `first_exit`, so that it need not count attempts. Later
    // ones leave by `later_exit`. The two have the same length.
    (first_exit) => {
        lines!("mov dword ptr [rsp - 8], {attempts} - 1", "jmp 5f")
    };
    (later_exit) => {
        lines!("dec dword ptr [rsp - 8]", "jz 9f")
    };
    (check) => {
        lines!("jnz 3f")
    };
    (pay_first) => {
        lines!(
            "mov rax, [rdi + {first_penalty}]",
            "add [rdi + {debt}], rax"
        )
    };
    (retry_first) => {
        lines!("jmp 2b")
    };
    (to_rest) => {
        lines!("jmp [rsi + {rest}]")
    };
    // `.Lmember` grows by 8 for each member, so 512 times that is the distance to its page.
    (further_member, $width:ident) => {
        lines!(
            "add r10, [rsi + r11 + 512 * .Lmember + 4]",
            "mov ecx, [rsi + r11 + 512 * .Lmember + 12]",
            "sub ecx, 1",
            "jb 8f",
            "rdpmc",
            extend!($width, "rsi", ".Lmember", "rax"),
            "add rax, [rsi + r11 + 512 * .Lmember + 16]",
            "sub rax, [rsi + {debt} + .Lmember]",
            "mov [rdi + {out_values} + .Lmember], rax",
            "sub r10, [rsi + r11 + 512 * .Lmember + 4]",
        )
    };
    // The attempts are counted in the unfinished result, so that a good read need not reset them.
    (exit_all) => {
        lines!(
            "mov rax, {retrying}",
            "mov ecx, {attempts}",
            "cmp rax, [rdi + {out_epoch}]",
            "cmove ecx, [rdi + {out_len}]",
            "mov [rdi + {out_epoch}], rax",
            "dec ecx",
            "mov [rdi + {out_len}], ecx",
            "jz 9f"
        )
    };
    (pay_member) => {
        lines!(
            "mov rax, [rsi + {penalty} + .Lmember]",
            "add [rsi + {debt} + .Lmember], rax"
        )
    };
    (retry_all) => {
        lines!("jmp [rsi + {all}]")
    };
}

macro_rules! cost {
    ($($code:expr),* $(,)?) => { const { AttemptCost::of(lines!($($code),*), b'j') } };
}

const _: () = {
    let (first, later) = (cost!(piece!(first_exit)), cost!(piece!(later_exit)));
    assert!(first.instructions == later.instructions && first.branches == later.branches);
};

macro_rules! routine {
    ($give_up:path, $members:expr, $edge:expr; $($line:expr),* $(,)?) => {
        naked_asm!(
            ".cfi_startproc",
            $($line,)*
            ".cfi_endproc",
            // Each routine uses only some of the operands, and an unused one is an error.
            "/* {members} {lost} {unsettled} {attempts} {retrying} {subtrahend} {epoch} {failed} {all} */",
            "/* {rest} {page} {index_decrement} {spare_bits} {memo} {debt} {penalty} {first_penalty} */",
            "/* {out_epoch} {out_len} {out_values} {receiver} */",
            members = const $members,
            receiver = const receiver_distance($edge),
            give_up = sym $give_up,
            lost = const Missing::Lost as u8,
            unsettled = const Missing::Unsettled as u8,
            attempts = const ATTEMPTS,
            retrying = const RETRYING,
            subtrahend = const 8 * SUBTRAHEND,
            epoch = const offset_of!(ReadState, epoch),
            failed = const offset_of!(ReadState, failed),
            all = const offset_of!(ReadState, all),
            rest = const offset_of!(ReadState, rest),
            page = const offset_of!(ReadState, page),
            index_decrement = const offset_of!(ReadState, index_decrement),
            spare_bits = const offset_of!(ReadState, spare_bits),
            memo = const offset_of!(ReadState, memo),
            debt = const offset_of!(ReadState, debt),
            penalty = const offset_of!(ReadState, penalty),
            first_penalty = const offset_of!(ReadState, first_penalty),
            out_epoch = const offset_of!(Snapshot<()>, epoch),
            out_len = const offset_of!(Snapshot<()>, len),
            out_values = const offset_of!(Snapshot<()>, values),
        )
    };
}

/// A routine for member 0 alone. One that returns leaves `rdi` pointing to the epoch, as a split read
/// expects.
macro_rules! first_routine {
    ($attempt:expr, $succeed:expr, $recover:expr) => {{
        // SAFETY: it follows the C convention: only scratch registers, the red zone and the state's
        // cells change. `rdpmc` gets only register numbers that the kernel published for this thread.
        #[unsafe(naked)]
        unsafe extern "C" fn first(state: *const ()) -> Stamp {
            first_routine!(0, $attempt, $succeed, $recover;
                "add rdi, {failed}", "mov [rdi], rdx", "ret")
        }
        first
    }};
    ($edge:expr, $attempt:expr, $succeed:expr, $recover:expr; $($fail:expr),*) => {
        routine!(give_up_first, 1, $edge;
            $attempt,
            piece!(check),
            $succeed,
            "3:",
            piece!(first_exit),
            "2:",
            $attempt,
            piece!(check),
            $succeed,
            "3:",
            piece!(later_exit),
            "5:",
            piece!(pay_first),
            $recover,
            piece!(retry_first),
            "8:",
            "mov esi, {lost}",
            "jmp 7f",
            "9:",
            "mov esi, {unsettled}",
            "7:",
            "push rdi",
            ".cfi_adjust_cfa_offset 8",
            "push r8",
            ".cfi_adjust_cfa_offset 8",
            "push r9",
            ".cfi_adjust_cfa_offset 8",
            "call {give_up}",
            "pop r9",
            ".cfi_adjust_cfa_offset -8",
            "pop r8",
            ".cfi_adjust_cfa_offset -8",
            "pop rdi",
            ".cfi_adjust_cfa_offset -8",
            $($fail),*
        )
    };
}

/// The routine for a split read, where it is shorter than `$first`.
macro_rules! split_routine {
    // The sign extension moves to the way out, so that a failed attempt keeps its length.
    (plain, $fence:ident, usual, $first:expr) => {
        first_routine!(
            plain_read!("rdi", $fence, ""),
            "ret",
            extend!(usual, "rdi", "0", "rax")
        )
    };
    ($kind:ident, $fence:ident, $width:ident, $first:expr) => {
        $first
    };
}

/// Defines the second half of a group's routine, unrolled for the number of members. It is jumped to,
/// never called.
macro_rules! rest_routine {
    ($name:ident, $width:ident) => {
        // SAFETY: as for `all`, whose registers it takes over.
        #[unsafe(naked)]
        unsafe extern "C" fn $name<const MEMBERS: usize>() {
            routine!(give_up_all, MEMBERS, 0;
                for_members!("{members} - 1" from 1: piece!(further_member, $width)),
                piece!(check),
                "movups xmm0, [rsi + {epoch}]",
                "movups [rdi + {out_epoch}], xmm0",
                "mov qword ptr [rdi + {out_len}], {members}",
                "mov rax, rdi",
                "ret",
                "3:",
                piece!(exit_all),
                for_members!("{members}" from 0: piece!(pay_member)),
                piece!(retry_all),
                "8:",
                "mov edx, {lost}",
                "jmp {give_up}",
                "9:",
                "mov edx, {unsettled}",
                "jmp {give_up}",
            )
        }
    };
}

rest_routine!(usual_rest, usual);
rest_routine!(any_rest, any);

macro_rules! routines {
    ($kind:ident, $fence:ident, $width:ident, $rest:expr) => {{
        // SAFETY: as for `first`. The result's address comes first, and `rest` fills it in.
        #[unsafe(naked)]
        unsafe extern "C" fn all(state: *const ()) -> Snapshot<()> {
            routine!(give_up_all, 1, 0;
                leader!($kind, $fence, $width),
                piece!(to_rest),
                "8:",
                "mov edx, {lost}",
                "jmp {give_up}",
            )
        }

        // SAFETY: as for `first`. It leaves the stack as it found it, so it can end with a jump.
        #[unsafe(naked)]
        unsafe extern "C" fn relay<const EDGE: usize>() {
            first_routine!(
                EDGE,
                first!(attempt, $kind, $fence, $width),
                first!(relay, $kind),
                first!(recover, $kind, $width);
                "mov rsi, rax", "jmp [rdi - {receiver}]"
            )
        }

        let first = first_routine!(
            first!(attempt, $kind, $fence, $width),
            first!(succeed, $kind),
            first!(recover, $kind, $width)
        );
        ReadRoutines {
            first,
            split: split_routine!($kind, $fence, $width, first),
            relays: Some([relay::<0>, relay::<1>]),
            all,
            rest: $rest,
            first_failure: cost!(
                first!(attempt, $kind, $fence, $width),
                piece!(check),
                piece!(later_exit),
                piece!(pay_first),
                first!(recover, $kind, $width),
                piece!(retry_first),
            ),
            all_failure: cost!(
                leader!($kind, $fence, $width),
                piece!(to_rest),
                piece!(check),
                piece!(exit_all),
                piece!(pay_member),
                piece!(retry_all),
            ),
            further_member: cost!(piece!(further_member, $width), piece!(pay_member)),
        }
    }};
}

/// The routines for a group, if its fence is one of this architecture's.
pub(in crate::sys::rdpmc) fn routines(shape: Shape) -> Option<ReadRoutines> {
    let is_usual = shape.common_width == Some(USUAL_WIDTH);
    let rest = match is_usual {
        true => unrolled_for!(usual_rest, shape.members),
        false => unrolled_for!(any_rest, shape.members),
    };
    macro_rules! with {
        ($fence:ident) => {
            Some(match (shape.is_subtracting, is_usual) {
                (false, true) => routines!(plain, $fence, usual, rest),
                (false, false) => routines!(plain, $fence, any, rest),
                (true, true) => routines!(subtracting, $fence, usual, rest),
                (true, false) => routines!(subtracting, $fence, any, rest),
            })
        };
    }
    match shape.fence {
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
