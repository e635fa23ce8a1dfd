//! Why a count has no value.

use std::fmt;

/// Why a [`Count`](crate::Count) has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)] // An `Epoch` stores these numbers, so new reasons go at the end.
pub enum Missing {
    /// The handle was opened by the process that this one was forked from.
    Forked,
    /// The kernel took the registers away during the region. The reader asks for them back.
    Lost,
    /// A read was disturbed 64 times in a row, as it is under a debugger, or the thread moved to another
    /// type of core in the middle of it.
    Unsettled,
    /// The thread spent time on a type of core where the event is not counted.
    OtherCoreType,
    /// The kernel refused a request or gave a malformed answer, or a signal handler's `read(2)`
    /// interrupted another by the same reader.
    ReadFailed,
    /// The event is optional and cannot be counted here. The handle's `absent` says why.
    Absent,
    /// The two readings come from different readers.
    OtherReader,
    /// The end was read before the start, or more interrupts were counted than instructions.
    Reversed,
    /// `instructions-stepped:u` was read outside `measure`, a criterion sample or a profiler span.
    NotStepping,
    /// The region ran past the [step limit](crate::Builder::step_limit).
    StepLimit,
    /// Stepping was cut off: the region used SIGTRAP itself, or the reading is in a signal handler.
    TrapTaken,
    /// Something else switched the event off, as `prctl(PR_TASK_PERF_EVENTS_DISABLE)` does.
    SwitchedOff,
    /// A translated event was read outside `measure`, a criterion sample or a profiler span, or the
    /// two readings are from different ones.
    NotTranslating,
    /// The region reached an instruction that cannot be decoded or cannot run from a copy: a trap, a
    /// far branch, a 32-bit system call or a return from a signal handler. It finished natively.
    Untranslatable,
    /// The region jumped to memory that is not known to be both readable and executable. It finished
    /// natively.
    UnreadableCode,
    /// The region entered a restartable sequence (`rseq`), which is atomic only at its own address. It
    /// finished natively.
    RestartableSequence,
    /// The region left its translation through a signal handler, or the reading is in a handler.
    Escaped,
    /// The system refused memory for translated code, or refused to make it executable. The region
    /// finished natively.
    NoMemory,
    /// A stepped region and a translated one were nested, or a region that keeps functions met a
    /// thread which an outer one had started without keeping them.
    BadNesting,
    /// The event shared the registers with others, so there is only an [estimate](crate::Count::estimate).
    Multiplexed,
    /// The event was not counted at any time in the region.
    NeverRan,
    /// The region ran on a thread other than the one that the handle counts.
    OtherThread,
    /// A sum of counts does not fit in 64 bits.
    Overflow,
    /// A criterion benchmark's `measurement_time` ran out before enough iterations were counted.
    OutOfTime,
}

impl Missing {
    /// Whether software events and clocks kept counting through it.
    pub(crate) fn concerns_only_the_pmu(self) -> bool {
        matches!(self, Self::Lost | Self::Unsettled | Self::OtherCoreType)
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Absent => "the event is absent on this machine",
            Self::Multiplexed => "the event was multiplexed, so only an estimate exists",
            Self::NeverRan => "the event never ran in the region",
            Self::Lost => "the kernel took the counters away during the region",
            Self::OtherCoreType => {
                "the thread ran on a type of core where the event is not counted"
            }
            Self::Unsettled => {
                "a read was disturbed 64 times in a row, as by a debugger, or by a move to another \
                 type of core"
            }
            Self::Forked => "the handle belongs to the parent of this forked process",
            Self::OtherThread => "the region ran on another thread than the one being counted",
            Self::OtherReader => "the readings come from different readers",
            Self::Reversed => "the count went backwards; are the start and the end reversed?",
            Self::ReadFailed => "the kernel did not deliver the count",
            Self::NotStepping => {
                "stepping is on only inside `measure`, a criterion sample or a profiler span"
            }
            Self::StepLimit => {
                "the region ran past the step limit; raise it with `step_limit`, or measure less"
            }
            Self::TrapTaken => {
                "stepping was cut off, as the region used SIGTRAP or left through a signal handler"
            }
            Self::SwitchedOff => {
                "something else switched the event off, as prctl can; open the handle anew"
            }
            Self::NotTranslating => {
                "translation is on only inside `measure`, a criterion sample or a profiler span"
            }
            Self::Untranslatable => {
                "the region reached an instruction that cannot be translated, such as a trap or a \
                 far branch"
            }
            Self::UnreadableCode => {
                "the region jumped to memory that is not known to be both readable and executable"
            }
            Self::RestartableSequence => {
                "the region entered a restartable sequence, which cannot run from a copy"
            }
            Self::Escaped => {
                "the region left its translation through a signal handler, or was read in one"
            }
            Self::NoMemory => {
                "the system refused memory, or executable memory, for the translation"
            }
            Self::BadNesting => {
                "a stepped region and a translated one were nested, or an outer region started a \
                 thread that it counts in total and not by function"
            }
            Self::Overflow => "the sum does not fit in 64 bits",
            Self::OutOfTime => {
                "its `measurement_time` ran out before enough iterations were counted; remove that \
                 setting, which a count does not need"
            }
        })
    }
}
