//! The choice of instruction that precedes a register read.

use std::fmt;

/// The instruction that makes earlier ones finish before a reader samples the counter.
///
/// `rdpmc` does not wait for the instructions before it, so without a fence a count can be off by
/// whatever was in flight. Asking for a fence that the CPU lacks is an error at open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fence {
    /// `Serialize` where the CPU has it; otherwise `Cpuid` on bare metal and `Mfence` in a guest.
    /// `Isb` on arm64.
    #[default]
    Auto,
    /// `cpuid`: serializing on every x86 CPU, but it traps to the hypervisor in a guest.
    Cpuid,
    /// `mfence` and then `lfence`: cheap, but not documented as serializing.
    Mfence,
    /// `lfence` alone: waits for earlier instructions, but not for their stores.
    Lfence,
    /// `serialize`: serializing and free of traps, on recent Intel CPUs.
    Serialize,
    /// `isb`: arm64's fence, and its only one.
    Isb,
    /// No fence.
    None,
}

impl fmt::Display for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Cpuid => "cpuid",
            Self::Mfence => "mfence",
            Self::Lfence => "lfence",
            Self::Serialize => "serialize",
            Self::Isb => "isb",
            Self::None => "none",
        })
    }
}
