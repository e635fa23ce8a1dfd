//! Copies of single instructions, which run with the trap flag off and end in a breakpoint.
//!
//! In place, no trap would follow a `syscall`, a `rep` would trap after every byte, and a new thread
//! or program would start with the flag set.

use std::arch::naked_asm;
use std::sync::atomic::{AtomicU64, Ordering};

use super::decode::Bulk;

const STRIDE: u64 = 32;
const FIRST_BULK: u64 = 1;
const FIRST_CLONE: u64 = 9;
/// libc has about five places that start a task.
const CLONE_SITES: usize = 32;

/// Where the child of each cloning detour goes on. A child has no other way to find out: its stack
/// and thread-local storage may be new. So an entry, once set, never changes.
static CHILD_RESUMES_AT: [AtomicU64; CLONE_SITES] = [const { AtomicU64::new(0) }; CLONE_SITES];

// SAFETY: never called. The handler sends a thread to a detour in place of the same instruction.
#[unsafe(naked)]
unsafe extern "C" fn detours() {
    macro_rules! detour {
        ($($line:literal),*) => { concat!("2:\n", $($line, "\n",)* ".skip {stride} - (. - 2b), 0xcc") };
    }
    naked_asm!(
        detour!("syscall", "int3"),
        detour!("rep movsb", "int3"),
        detour!("rep movsw", "int3"),
        detour!("rep movsd", "int3"),
        detour!("rep movsq", "int3"),
        detour!("rep stosb", "int3"),
        detour!("rep stosw", "int3"),
        detour!("rep stosd", "int3"),
        detour!("rep stosq", "int3"),
        ".set .Lsite, 0",
        ".rept {sites}",
        // `syscall` clobbers `rcx` anyway, and none of these touches the flags.
        detour!("syscall", "mov rcx, rax", "jrcxz 3f", "int3", "3:", "mov rcx, [rip + {resumes} + .Lsite]", "jmp rcx"),
        ".set .Lsite, .Lsite + 8",
        ".endr",
        stride = const STRIDE,
        sites = const CLONE_SITES,
        resumes = sym CHILD_RESUMES_AT,
    )
}

fn address(detour: u64) -> u64 {
    detours as *const () as u64 + detour * STRIDE
}

pub(super) fn of_syscall() -> u64 {
    address(0)
}

pub(super) fn of_bulk(operation: Bulk, size_log2: usize) -> u64 {
    address(FIRST_BULK + 4 * u64::from(operation == Bulk::Store) + size_log2 as u64)
}

/// A `syscall` from which only the parent comes back. `None` if there are too many such places.
pub(super) fn of_clone(child_resumes_at: u64) -> Option<u64> {
    let site = CHILD_RESUMES_AT.iter().position(|site| {
        let claimed =
            site.compare_exchange(0, child_resumes_at, Ordering::SeqCst, Ordering::SeqCst);
        claimed.is_ok() || claimed == Err(child_resumes_at)
    })?;
    Some(address(FIRST_CLONE + site as u64))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Detour {
    Syscall,
    Bulk,
}

pub(super) fn containing(instruction: u64) -> Option<Detour> {
    match instruction.wrapping_sub(address(0)) / STRIDE {
        FIRST_BULK..FIRST_CLONE => Some(Detour::Bulk),
        detour => (detour < FIRST_CLONE + CLONE_SITES as u64).then_some(Detour::Syscall),
    }
}
