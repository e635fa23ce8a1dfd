//! What callers ask of the kernel, in types that exist on every platform.

use std::fmt::{self, Write};

/// The parts of `perf_event_attr` that counting needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attributes {
    pub pmu_type: u32,
    pub config: [u64; 4],
    /// Those that are for a leader take effect on a leader only, as does `enable_on_exec`.
    pub modifiers: Modifiers,
    /// Asks for the register to be readable from user space, where that must be asked for.
    pub user_reads: bool,
    pub enable_on_exec: bool,
    pub inherit: Inherit,
}

/// Whose events are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PerfTarget {
    ThisThread,
    Thread(i32),
    Cpu(i32),
}

/// Which tasks started later are counted too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Inherit {
    Nothing,
    Threads,
    ThreadsAndProcesses,
}

/// A set of perf's modifiers, with a bit for each of its letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Modifiers(u16);

impl Modifiers {
    const LETTERS: &str = "ukhGHIDeW";

    pub const NONE: Self = Self(0);
    pub const USER: Self = Self(1);
    pub const KERNEL: Self = Self(1 << 1);
    pub const HYPERVISOR: Self = Self(1 << 2);
    pub const ONLY_GUEST: Self = Self(1 << 3);
    pub const ONLY_HOST: Self = Self(1 << 4);
    pub const NOT_IDLE: Self = Self(1 << 5);
    pub const PINNED: Self = Self(1 << 6);
    pub const EXCLUSIVE: Self = Self(1 << 7);
    pub const WEAK: Self = Self(1 << 8);

    /// The privilege levels that are counted. An event has at least one.
    pub const LEVELS: Self = Self::USER.with(Self::KERNEL).with(Self::HYPERVISOR);
    pub const GUEST_OR_HOST: Self = Self::ONLY_GUEST.with(Self::ONLY_HOST);
    /// Those that only a group's leader takes.
    pub const OF_LEADER: Self = Self::PINNED.with(Self::EXCLUSIVE);

    pub fn of_letter(letter: char) -> Option<Self> {
        Self::LETTERS.find(letter).map(|bit| Self(1 << bit))
    }

    /// Whether it has any of `others`.
    pub const fn has(self, others: Self) -> bool {
        self.0 & others.0 != 0
    }

    pub const fn with(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }

    pub const fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }

    pub const fn among(self, others: Self) -> Self {
        Self(self.0 & others.0)
    }
}

impl fmt::Display for Modifiers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut set = Self::LETTERS
            .char_indices()
            .filter(|(bit, _)| self.has(Self(1 << bit)));
        set.try_for_each(|(_, letter)| f.write_char(letter))
    }
}
