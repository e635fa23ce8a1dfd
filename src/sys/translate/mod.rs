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
    attribution::Attribution,
    executions::Executions,
    guard::{Suspension, Translation, check, totals},
    objects::{LoadedObject, loaded_objects, loader_changes, map_file},
};

use crate::sys::os::Errno;

/// What a region needs to have counted, beyond its own thread's instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Request {
    pub branches: bool,
    /// Translates the threads that the region starts.
    pub inherit: bool,
}

/// The running totals of a thread. They can be subtracted only within one stretch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Totals {
    pub instructions: u64,
    pub branches: u64,
    /// Numbers the stretches of unbroken translation.
    pub stretch: u64,
}

/// A region with more paths through its call graph than this has no call tree.
pub(crate) const MAX_CALL_PATHS: usize = 1_000_000;

/// A function, as it was reached through one chain of callers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TracedPath {
    /// The position of the caller's path.
    pub caller: Option<usize>,
    /// Where the function starts.
    pub address: u64,
    /// Its own, without those of what it called.
    pub instructions: u64,
    pub calls: u64,
}

/// Why translation cannot be used in this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    /// This is not x86-64 Linux.
    Platform,
    /// The crate was built without the feature `translate`.
    #[cfg_attr(has_translator, expect(dead_code))]
    FeatureOff,
    /// The CPU checks return addresses against a shadow stack.
    ShadowStack,
    /// A policy forbids making written memory executable.
    ExecutableMemory(Errno),
    /// The code cache could not be mapped.
    Memory(Errno),
}

/// Why a thread has no totals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// No region is open.
    NotTranslating,
    /// The region reached an instruction that cannot be decoded or cannot run from a copy: a trap,
    /// a far branch, a 32-bit system call or a return from a signal handler.
    Untranslatable,
    /// The region jumped to memory that is not known to be both readable and executable.
    UnreadableCode,
    /// The region was about to enter a restartable sequence.
    RestartableSequence,
    /// The region left its translation through a signal handler, or the reading is in a handler.
    Escaped,
    /// The system refused memory for the code cache, or refused to make it executable.
    NoCodeCache,
    /// A stepped region and a translated one were nested.
    OtherEngine,
}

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
