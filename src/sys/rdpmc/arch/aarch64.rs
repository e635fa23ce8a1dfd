//! The arm64 read routines.
//!
//! As on x86-64, an attempt runs straight through and a failed one has a known length, counted from
//! the text below. Every branch in a failed attempt is taken, because some cores count only those.
//!
//! `x0` points to the [`ReadState`], `x15` holds the return address and `w14` the attempts left. An
//! event's page has its lock at offset 8, its index at 12 and its offset at 16.

use std::arch::{asm, naked_asm};
use std::mem::offset_of;

use crate::sys::missing::Missing;
use crate::sys::rdpmc::fence::Fence;
use crate::sys::rdpmc::snapshot::{Snapshot, Stamp};
use crate::sys::rdpmc::state::{
    ATTEMPTS, AttemptCost, ReadRoutines, ReadState, Shape, give_up_all, give_up_first,
};

pub(in crate::sys::rdpmc) const WIDTHS: std::ops::RangeInclusive<u16> = 32..=32;

/// A register's number is part of the instruction that reads it, so this has a 16-byte entry for each
/// value of a page's index. Entering 4 bytes in skips the fence.
///
/// An entry leaves the register in `x12`. One that stands for no register spoils the saved lock in
/// `w3` and uses up the attempts.
// SAFETY: never called from Rust. An entry changes only the registers named above.
#[unsafe(naked)]
unsafe extern "C" fn registers() {
    naked_asm!(
        ".macro pmcount_no_register",
        "nop",
        "mov w14, wzr",
        "mvn w3, w3",
        "ret",
        ".endm",
        "pmcount_no_register",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30",
        "isb",
        r"mrs x12, pmevcntr\n\()_el0",
        "ret",
        "nop",
        ".endr",
        "isb",
        "mrs x12, pmccntr_el0",
        "ret",
        "nop",
        ".rept 31",
        "pmcount_no_register",
        ".endr",
        ".purgem pmcount_no_register",
    )
}

const UNFENCED: usize = 4;
const ENTRY: AttemptCost = AttemptCost {
    instructions: 2,
    branches: 1,
};
const FENCE: AttemptCost = AttemptCost {
    instructions: 1,
    branches: 0,
};

macro_rules! piece {
    // Points `x5` at the entries. A group keeps those for member 0 in `x6` and for the others in `x7`.
    (enter) => {
        lines!(
            "mov x15, x30",
            "mov w14, {attempts}",
            "adrp x5, {registers} + {skip}",
            "add x5, x5, :lo12:{registers} + {skip}"
        )
    };
    // Reads the member at `.Lmember` into `x12`, with the lock from before in `w3` and from after in `w4`.
    (member) => {
        lines!(
            "ldr x2, [x0, {page} + .Lmember]",
            "add x2, x0, x2",
            "ldp w3, w4, [x2, 8]",
            "and w4, w4, 63",
            "add x9, x5, x4, lsl 4",
            "blr x9",
            "ldr x4, [x2, 16]",
            "add x12, x4, w12, sxtw",
            "ldr x4, [x0, {debt} + .Lmember]",
            "sub x12, x12, x4",
            "ldr w4, [x2, 8]",
        )
    };
    (check_first) => {
        lines!("cmp w3, w4", "b.ne 3f")
    };
    (pay_first) => {
        lines!("ldr x2, [x0, {first_penalty}]", piece!(pay))
    };
    (pay) => {
        lines!(
            "ldr x3, [x0, {debt} + .Lmember]",
            "add x3, x3, x2",
            "str x3, [x0, {debt} + .Lmember]"
        )
    };
    (retry) => {
        lines!("subs w14, w14, 1", "b.gt 2b")
    };
    (start_all) => {
        lines!("mov w10, wzr", "mov x5, x6")
    };
    (group_member) => {
        lines!(
            piece!(member),
            "str x12, [x8, {out_values} + .Lmember]",
            "eor w3, w3, w4",
            "orr w10, w10, w3",
            "mov x5, x7"
        )
    };
    (check_all) => {
        lines!("cmp w10, 0", "b.ne 3f")
    };
    (pay_member) => {
        lines!("ldr x2, [x0, {penalty} + .Lmember]", piece!(pay))
    };
}

macro_rules! cost {
    ($($code:expr),* $(,)?) => { const { AttemptCost::of(lines!($($code),*), b'b') } };
}

macro_rules! routine {
    ($give_up:path, $skip:expr, $members:expr; $($line:expr),* $(,)?) => {
        naked_asm!(
            ".cfi_startproc",
            ".set .Lmember, 0",
            $($line,)*
            ".cfi_endproc",
            // Each routine uses only some of the operands, and an unused one is an error.
            "/* {give_up} {registers} {skip} {unfenced} {members} {lost} {unsettled} {attempts} {epoch} {rest} */",
            "/* {page} {debt} {penalty} {first_penalty} {out_len} {out_epoch} {out_values} */",
            give_up = sym $give_up,
            registers = sym registers,
            skip = const $skip,
            unfenced = const UNFENCED,
            members = const $members,
            lost = const Missing::Lost as u8,
            unsettled = const Missing::Unsettled as u8,
            attempts = const ATTEMPTS,
            epoch = const offset_of!(ReadState, epoch),
            rest = const offset_of!(ReadState, rest),
            page = const offset_of!(ReadState, page),
            debt = const offset_of!(ReadState, debt),
            penalty = const offset_of!(ReadState, penalty),
            first_penalty = const offset_of!(ReadState, first_penalty),
            out_len = const offset_of!(Snapshot<()>, len),
            out_epoch = const offset_of!(Snapshot<()>, epoch),
            out_values = const offset_of!(Snapshot<()>, values),
        )
    };
}

/// Follows `retry`, which leaves the flags negative if there was no register.
macro_rules! give_up {
    () => {
        lines!(
            "mov w3, {lost}",
            "mov w4, {unsettled}",
            "csel w1, w3, w4, mi",
            "mov x30, x15",
            "b {give_up}"
        )
    };
}

// SAFETY: it follows the C convention: only scratch registers and the state's cells change. It reads
// only the register that the kernel published for this thread.
#[unsafe(naked)]
unsafe extern "C" fn first<const SKIP: usize>(state: *const ()) -> Stamp {
    routine!(give_up_first, SKIP, 1;
        piece!(enter),
        ".cfi_register x30, x15",
        "2:",
        piece!(member),
        piece!(check_first),
        "ldr x1, [x0, {epoch}]",
        "mov x0, x12",
        "ret x15",
        "3:",
        piece!(pay_first),
        piece!(retry),
        give_up!(),
    )
}

// SAFETY: as for `first`. `x8` holds the result's address, and `rest` fills it in. A forked child
// finds no `rest`, and gives up at once.
#[unsafe(naked)]
unsafe extern "C" fn all<const SKIP: usize>(state: *const ()) -> Snapshot<()> {
    routine!(give_up_all, SKIP, 1;
        piece!(enter),
        "mov x6, x5",
        "add x7, x5, {unfenced} - {skip}",
        "ldr x16, [x0, {rest}]",
        "cbz x16, 2f",
        "br x16",
        "2:",
        "mov w1, {lost}",
        "b {give_up}",
    )
}

/// The body of `all`, unrolled for the number of members. It is jumped to, never called.
// SAFETY: as for `all`, whose registers it takes over.
#[unsafe(naked)]
unsafe extern "C" fn rest<const MEMBERS: usize>() {
    routine!(give_up_all, 0, MEMBERS;
        ".cfi_register x30, x15",
        "2:",
        piece!(start_all),
        for_members!("{members}" from 0: piece!(group_member)),
        piece!(check_all),
        "mov x1, {members}",
        "str x1, [x8, {out_len}]",
        "ldp x2, x3, [x0, {epoch}]",
        "stp x2, x3, [x8, {out_epoch}]",
        "ret x15",
        "3:",
        for_members!("{members}" from 0: piece!(pay_member)),
        piece!(retry),
        give_up!(),
    )
}

/// The routines for a group, if its fence is one of this architecture's. None of them subtracts.
pub(in crate::sys::rdpmc) fn routines(shape: Shape) -> Option<ReadRoutines> {
    fn with<const SKIP: usize>(members: usize) -> ReadRoutines {
        let fence = FENCE * usize::from(SKIP == 0);
        let further_member = cost!(piece!(group_member), piece!(pay_member)) + ENTRY;
        ReadRoutines {
            first: first::<SKIP>,
            split: first::<SKIP>,
            relays: None,
            all: all::<SKIP>,
            rest: unrolled_for!(rest, members),
            first_failure: cost!(
                piece!(member),
                piece!(check_first),
                piece!(pay_first),
                piece!(retry)
            ) + ENTRY
                + fence,
            all_failure: cost!(piece!(start_all), piece!(check_all), piece!(retry))
                + further_member
                + fence,
            further_member,
        }
    }
    match shape.fence {
        Fence::Isb if !shape.is_subtracting => Some(with::<0>(shape.members)),
        Fence::None if !shape.is_subtracting => Some(with::<UNFENCED>(shape.members)),
        _ => None,
    }
}

/// The instructions in one iteration of [`spin`].
pub(crate) const SPIN_INSTRUCTIONS: u64 = 2;

/// A loop whose length is a constant plus [`SPIN_INSTRUCTIONS`] for each iteration.
#[inline(always)]
pub(crate) fn spin(iterations: u64) {
    // SAFETY: the loop touches only its own register and the flags.
    unsafe {
        asm!("2:", "subs {0}, {0}, 1", "b.hs 2b", inout(reg) iterations => _, options(nomem, nostack))
    };
}
