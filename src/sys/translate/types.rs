//! What the translator is asked for and what it answers, in types that exist in every build.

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
    NoMemory,
    /// A stepped region and a translated one were nested.
    BadNesting,
    /// Functions are wanted of a thread that an outer region started, which keeps none.
    Unattributed,
}
