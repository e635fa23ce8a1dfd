//! The words through which a thread's generated code and the supervisor talk to each other.

#[derive(Clone, Copy)]
pub(super) enum Slot {
    Rax,
    Rcx,
    Rdx,
    Rsi,
    Rdi,
    R10,
    R11,
    /// A register that is borrowed for one instruction.
    Borrowed,
    Exit,
    MappingsInDoubt,
    MissedTarget,
    PendingReturn,
    /// The signals that are blocked during a trap, and those that the program had blocked.
    TrapMask,
    ProgramMask,
    /// Nonzero while the supervisor watches `Request`. It starts a cache line that other slots do
    /// not share, or the watching would slow them down.
    IsHeard = 16,
    /// Nonzero once the thread waits for an answer, until the supervisor has seen that.
    Request,
    /// Where the thread goes on, or 0. From here on, the slots are a frame for `iretq`.
    Answer,
    CodeSegment,
    Flags,
    Rsp,
    StackSegment,
}
