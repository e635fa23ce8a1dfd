//! Running a thread from counted copies of its code. `crate::translate` makes the copies.

#![cfg_attr(
    not(has_translator),
    expect(dead_code, reason = "the stand-in uses few of the reasons")
)]

#[cfg(not(has_translator))]
mod absent;
#[cfg(has_translator)]
mod engine;

#[cfg(not(has_translator))]
pub(crate) use absent::{Attribution, Executions, Suspension, Translation, check, totals};
#[cfg(has_translator)]
pub use engine::attribution::count_by_address;
#[cfg(has_translator)]
pub(super) use engine::guard::make_way_for_stepping;
#[cfg(has_translator)]
pub(crate) use engine::{
    ALLOCATORS,
    attribution::Attribution,
    guard::{Suspension, Translation, check, totals},
    ledger::executions::Executions,
    process::objects::{LoadedObject, loaded_objects, loader_changes},
};

mod types;

pub(crate) use types::{CannotTranslate, Request};

/// An address in the function that this is inlined into.
#[cfg(feature = "criterion")]
#[inline(always)]
pub(crate) fn this_address() -> u64 {
    #[cfg(not(has_translator))]
    let address = 0;
    #[cfg(has_translator)]
    let address;
    #[cfg(has_translator)]
    // SAFETY: it only writes its output.
    unsafe {
        std::arch::asm!("lea {}, [rip]", out(reg) address, options(nomem, nostack, preserves_flags));
    }
    address
}
