//! A reading of one value that leaves the last steps of its arithmetic for later.
//!
//! Whatever a read does shows in the count between two reads, and what `since` does cannot. So on
//! x86-64 a read returns three words, one more than the C convention has registers for: a low part in
//! `rax`, a high part in `dx`, and the epoch's address in `rdi`.
//!
//! A routine may also return a whole [`Stamp`], so long as it sets `rdi`. The high part is then a piece
//! of the epoch, which is the same in any two readings that can be subtracted.

use std::cell::Cell;

use super::epoch::Epoch;
use super::snapshot::{ReadEntryPoints, ReadFirst, Stamp};

#[derive(Clone, Copy, Debug)]
pub(crate) struct SplitStamp {
    low: u64,
    /// In units of 2^32.
    high: i64,
    pub epoch: Epoch,
}

/// Where the epoch goes if a Rust function takes the reading. Failures have a place of their own, so
/// that a signal handler's read cannot make a failed reading look good.
#[repr(C)]
pub(super) struct EpochSlots([Cell<Epoch>; 2]);

impl EpochSlots {
    pub fn new() -> Self {
        Self([Epoch::FORKED; 2].map(Cell::new))
    }
}

/// The context of a read that Rust does.
///
/// # Safety
/// The type must start with its [`EpochSlots`].
pub(super) unsafe trait Context {
    /// # Safety
    /// `context` must point to a live `Self`.
    unsafe extern "C" fn read_first(context: *const ()) -> Stamp;
}

impl SplitStamp {
    /// How far the value has moved since `start`, which must have the same epoch.
    #[inline(always)]
    pub fn minus(self, start: Self) -> u64 {
        let high = (self.high - start.high) << 32;
        self.low.wrapping_sub(start.low).wrapping_add_signed(high)
    }
}

#[cfg(linux_x86_64)]
impl SplitStamp {
    /// # Safety
    /// The entries' context must be alive, and belong to this thread.
    #[inline(always)]
    pub(super) unsafe fn read<Tag>(entries: &ReadEntryPoints<Tag>) -> Self {
        let (low, high, epoch): (u64, i16, *const Epoch);
        // SAFETY: this is a C call of the entry with its context. It leaves `rdi` in that context.
        unsafe {
            std::arch::asm!(
                "mov rdi, [{entries} + {context}]",
                "call [{entries} + {split}]",
                entries = in(reg) entries,
                context = const std::mem::offset_of!(ReadEntryPoints<()>, context),
                split = const std::mem::offset_of!(ReadEntryPoints<()>, split),
                out("rdi") epoch,
                lateout("rax") low,
                lateout("dx") high,
                clobber_abi("C"),
            );
            Self {
                low,
                high: high.into(),
                // Volatile, so that it is not moved past code in which a handler could renew it.
                epoch: std::ptr::read_volatile(epoch),
            }
        }
    }

    /// The entry for a split read of a `C`.
    pub(super) fn entry<C: Context>() -> ReadFirst {
        // SAFETY: it makes a C call with its own argument, and then writes one of the context's slots.
        #[unsafe(naked)]
        unsafe extern "C" fn split<C: Context>(context: *const ()) -> Stamp {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "push rdi",
                ".cfi_adjust_cfa_offset 8",
                "call {read_first}",
                "pop rdi",
                ".cfi_adjust_cfa_offset -8",
                "lea rcx, [rdi + 8]",
                "test dl, {counting}",
                "cmovz rdi, rcx",
                "mov [rdi], rdx",
                "ret",
                ".cfi_endproc",
                read_first = sym C::read_first,
                counting = const super::epoch::COUNTING,
            )
        }
        split::<C>
    }
}

/// Elsewhere a read is whole.
#[cfg(not(linux_x86_64))]
impl SplitStamp {
    /// # Safety
    /// The entries' context must be alive, and belong to this thread.
    #[inline(always)]
    pub(super) unsafe fn read<Tag>(entries: &ReadEntryPoints<Tag>) -> Self {
        // SAFETY: the caller's promise.
        let Stamp { value, epoch } = unsafe { (entries.split)(entries.context) };
        Self {
            low: value,
            high: 0,
            epoch,
        }
    }

    pub(super) fn entry<C: Context>() -> ReadFirst {
        C::read_first
    }
}
