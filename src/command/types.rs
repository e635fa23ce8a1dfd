//! What is asked of a translated command, and why a part of it may go uncounted.

#![cfg_attr(not(has_translator), expect(dead_code))]

use crate::sys::Errno;

/// How a command is translated.
#[derive(Clone, Copy, Debug)]
pub struct TranslationOptions {
    /// Shows the command one fixed CPU, whatever the machine has.
    pub is_portable: bool,
    /// Keeps the count of each instruction, so that functions can be named.
    pub keeps_functions: bool,
}

/// Why a thread cannot be translated, or no longer. The text follows the name of its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("is set-uid, set-gid or has capabilities, which tracing would take from it")]
    Privileged,
    #[error("runs 32-bit code")]
    Not64Bit,
    #[error("is traced by a debugger, or was started so that it cannot be traced")]
    Debugged,
    #[error("put itself in a seccomp sandbox")]
    Sandbox,
    #[error("turns on a shadow stack, on which the copies' calls would not match their returns")]
    ShadowStack,
    #[error("uses restartable sequences, which would not be atomic in a copy")]
    RestartableSequence,
    #[error("needs the addresses at which its translation lay")]
    Displaced,
    #[error("does not let its memory be read: {0}")]
    Unreadable(Errno),
    #[error("could not be given shared, executable memory for its translation: {0}")]
    NoCache(Errno),
    #[error("has overwritten its translation")]
    Lost,
}

/// Why a command was not started.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("translation needs x86-64 Linux")]
    #[cfg_attr(has_translator, expect(dead_code))]
    Platform,
    #[error(
        "translation needs `ptrace`, which failed: {0}; a debugger, an emulator, a sandbox or \
         kernel.yama.ptrace_scope may forbid it"
    )]
    NoTracing(Errno),
    #[error("it cannot be translated, because it {0}")]
    Obstacle(Obstacle),
    #[error("--portable poses as a CPU with SSE 4.2 and POPCNT, which this one lacks")]
    OldCpu,
}

impl From<Refusal> for std::io::Error {
    fn from(refusal: Refusal) -> Self {
        Self::other(refusal)
    }
}
