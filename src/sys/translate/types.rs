//! What the translator is asked for and what it answers, in types that exist in every build.

use crate::sys::missing::Missing;
use crate::sys::os::Errno;
use crate::translate::weights::{Quantities, Weights};

/// What a region needs to have counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Request {
    pub quantities: Quantities,
    /// Translates the threads that the region starts.
    pub inherit: bool,
}

/// The running totals of a thread. They can be subtracted only within one stretch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Totals {
    pub values: Weights,
    /// Numbers the stretches of unbroken translation.
    pub stretch: u64,
}

/// Why this thread cannot be translated.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CannotTranslate {
    #[error("translation needs x86-64 Linux; use `instructions:u` or `task-clock`")]
    Platform,
    #[error(
        "this build of pmcount has no translator; turn its feature `translate` on, as with `cargo \
         add pmcount --features translate`"
    )]
    #[cfg_attr(has_translator, expect(dead_code))]
    FeatureOff,
    #[error(
        "this thread has a shadow stack, which translated calls would violate; run with \
         GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK"
    )]
    ShadowStack,
    #[error(
        "a policy forbids making memory executable: {0}; lift it (SELinux's `execmem`, systemd's \
         MemoryDenyWriteExecute), or count `instructions-stepped:u`"
    )]
    ExecutableMemory(#[source] Errno),
    #[error("the code cache cannot be mapped: {0}; raise `ulimit -v` or vm.max_map_count")]
    Memory(#[source] Errno),
    #[error(
        "a known loop was not counted exactly; run outside any emulator, or count \
         `instructions-stepped:u`"
    )]
    Inexact,
    #[error("no allocator was found among the program's symbols; do not strip a static program")]
    NoAllocator,
    #[error(
        "a known loop had no count, as {0}; open the reader outside regions and signal handlers"
    )]
    Stopped(Missing),
}
