//! The words through which a thread's generated code and the supervisor talk to each other.

/// Each group has cache lines of its own. A line that both sides write must pass between their CPUs.
#[derive(Clone, Copy)]
pub(super) enum Slot {
    // While the thread runs, only it uses these.
    Rax,
    Rcx,
    Rdx,
    Rsi,
    Rdi,
    R10,
    R11,
    /// A register that is borrowed for one instruction.
    Borrowed,
    PendingReturn,
    /// The signals that are blocked during a trap, and those that the program had blocked.
    TrapMask,
    ProgramMask,
    /// These five are a frame for `iretq`.
    Rip,
    CodeSegment,
    Flags,
    Rsp,
    StackSegment,

    // These seldom change.
    /// Nonzero while the supervisor watches `Request`.
    IsHeard = 16,
    MappingsInDoubt,

    // A request and its answer.
    Exit = 32,
    MissedTarget,
    /// Nonzero from when the thread asks until it is answered or stopped.
    Request,
    /// Where the thread goes on, or 0.
    Answer,
}
