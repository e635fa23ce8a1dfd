//! What is asked of a translated command, and why a part of it may go uncounted.

use std::io;

use crate::counter::Counter;
use crate::event::{Event, Instrument, Recipe};
use crate::sys::Errno;
use crate::text::Escaped;

/// More programs than this that ran natively are not named.
const MAX_GAPS: usize = 20;

/// How a command is translated.
#[derive(Clone, Copy, Debug)]
pub struct TranslationOptions {
    /// Shows the command one fixed CPU, whatever the machine has.
    pub is_portable: bool,
    /// Keeps the count of each instruction, so that functions can be named.
    pub keeps_functions: bool,
    /// Keeps the call paths too.
    pub traces_calls: bool,
}

/// What a command's clock counts.
#[derive(Clone, Copy, Debug)]
pub struct ClockOptions {
    pub(super) event: Event,
    pub(super) is_per_thread: bool,
    pub(super) is_portable: bool,
}

impl ClockOptions {
    /// Checks that this machine can count `event` for each thread of a command. `is_per_thread`
    /// gives each a monotonic clock of its own, and `is_portable` is as for translation.
    pub fn new(event: Event, is_per_thread: bool, is_portable: bool) -> io::Result<Self> {
        match event.recipe() {
            Recipe::Instrumented(Instrument::Translation, _) => {}
            Recipe::Instrumented(..) | Recipe::Sum(_) | Recipe::WallTime | Recipe::Usage(_) => {
                return Err(CommandRefusal::NoClockEvent(event).into());
            }
            _ => drop(Counter::builder(event).open().map_err(io::Error::other)?),
        }
        Ok(Self {
            event,
            is_per_thread,
            is_portable,
        })
    }
}

/// What is to be said of a run under a counting clock.
#[derive(Clone, Debug)]
pub struct Clocked {
    /// A sentence for each program that saw the real clock, in whole or in part.
    pub gaps: Vec<String>,
    /// What the clock itself has to say.
    pub clock: ClockReport,
    /// Whether something that the command started was still running at its end.
    pub left_threads_running: bool,
}

/// What a counting clock did besides counting.
#[derive(Clone, Debug, Default)]
pub struct ClockReport {
    /// The nanoseconds by which waits and timers advanced it.
    pub waited: u64,
    /// Why one of rustc's profiles could not be made to name the event.
    pub unmarked_profile: Option<String>,
}

/// The kinds of clock that count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockKind {
    /// `CLOCK_MONOTONIC` and its kin.
    Monotonic,
    /// The CPU time of a process.
    ProcessCpu,
    /// The CPU time of a thread.
    ThreadCpu,
}

/// What a watcher makes of a read of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockAnswer {
    /// The clocks show this many more nanoseconds than at the last read, besides what waits add.
    Advance(u64),
    /// The command is killed, with all its children.
    End,
}

/// A sentence for each program that had to be let go.
#[derive(Default)]
pub(super) struct Gaps(pub Vec<String>);

impl Gaps {
    pub fn note(&mut self, program: &str, obstacle: GapCause) {
        let gap = format!("`{}` {obstacle}", Escaped(program));
        if self.0.len() < MAX_GAPS && !self.0.contains(&gap) {
            self.0.push(gap);
        }
    }
}

/// Why a thread cannot be translated, or no longer. The text follows the name of its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum GapCause {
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
    #[error("turns on syscall user dispatch, which can be followed only from Linux 6.4 on")]
    UserDispatch,
    #[error("is in another IPC namespace, from which the clock's memory cannot be reached")]
    OtherNamespace,
    #[error("needs the addresses at which its translation lay")]
    Displaced,
    #[error("does not let its memory be read: {0}")]
    Unreadable(Errno),
    #[error("could not be given shared, executable memory for its translation: {0}")]
    NoCache(Errno),
    #[error("has no symbol of an allocator that pmcount knows, as if it were static and stripped")]
    NoAllocator,
    #[error(
        "ran code that has no copy, of which only instructions, branches and system calls are seen"
    )]
    NoProbes,
    #[error("has overwritten its translation")]
    Lost,
}

/// Why a command was not started.
#[derive(Debug, thiserror::Error)]
pub(super) enum CommandRefusal {
    #[error("translation needs x86-64 Linux")]
    #[cfg_attr(has_translator, expect(dead_code))]
    Platform,
    #[error("a counting clock needs Linux on x86-64 or arm64")]
    #[cfg_attr(has_tracer, expect(dead_code))]
    ClockPlatform,
    #[error(
        "a clock cannot count `{0}`; it takes a translated event, or one that the kernel counts \
         for a thread"
    )]
    NoClockEvent(Event),
    #[error(
        "it must be traced, but `ptrace` failed: {0}; a debugger, an emulator, a sandbox or \
         kernel.yama.ptrace_scope may forbid it"
    )]
    NoTracing(Errno),
    #[error("it cannot be translated, because it {0}")]
    Obstacle(GapCause),
    #[error("--portable poses as a CPU with SSE 4.2 and POPCNT, which this one lacks")]
    OldCpu,
}

impl From<CommandRefusal> for io::Error {
    fn from(refusal: CommandRefusal) -> Self {
        Self::other(refusal)
    }
}
