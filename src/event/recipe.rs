//! What has to be opened or run in order to count an event.

use std::fmt;

use super::encoding::Encoding;
use super::lacking::Lacking;
use crate::translate::weights::Quantity;

/// Where an event's count comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Recipe {
    /// One kernel event.
    Kernel(Encoding),
    /// One kernel event for each type of core of a hybrid CPU that knows the name.
    PerCore(&'static [Encoding]),
    /// One kernel event on each of several like PMUs outside the cores, added up.
    Sum(&'static [Encoding]),
    /// Nothing: the name means nothing on this machine.
    Lacking(Lacking),
    /// User-mode instructions, less an event whose code depends on the CPU.
    InstructionsMinus(Subtrahend),
    /// One of the totals of an engine of this crate.
    Instrumented(Instrument, Quantity),
    /// The monotonic clock.
    WallTime,
    /// The kernel's account of a command that has ended.
    Usage(Resource),
}

/// What the kernel reports of a process when it is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Resource {
    UserTime,
    SystemTime,
    PeakMemory,
}

/// A way to count with no PMU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Instrument {
    Stepping,
    Translation,
}

impl fmt::Display for Instrument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Stepping => "single-stepping",
            Self::Translation => "translation",
        })
    }
}

/// What is taken off the instruction count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subtrahend {
    /// Hardware interrupts.
    Irqs,
    /// Zen's undocumented event 0x0420, which seems to count interrupts and exceptions.
    R0420,
}
