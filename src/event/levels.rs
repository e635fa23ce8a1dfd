//! The privilege levels that an event is counted at, and its other modifiers.

use std::fmt::{self, Write};

/// The levels that are counted. An event has at least one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Levels {
    pub user: bool,
    pub kernel: bool,
    pub hypervisor: bool,
}

impl Levels {
    pub const USER: Self = Self {
        user: true,
        kernel: false,
        hypervisor: false,
    };
    pub const ALL: Self = Self {
        user: true,
        kernel: true,
        hypervisor: true,
    };
}

/// How a source responds to privilege levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    AnyLevel,
    /// Raised by the kernel for user or kernel code, never for a hypervisor.
    UserOrKernel,
    UserOnly,
    KernelOnly,
    /// Runs whatever the level.
    Clock,
    /// The event's PMU refuses to leave any level out.
    Unfiltered,
    /// A size, which has no level.
    Memory,
}

impl Scope {
    /// Whether the levels are the user's to choose, and so part of the name.
    pub const fn has_levels(self) -> bool {
        !matches!(
            self,
            Self::KernelOnly | Self::Clock | Self::Unfiltered | Self::Memory
        )
    }
}

/// What the modifiers other than `u`, `k` and `h` ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Flags {
    pub exclude_guest: bool,
    pub exclude_host: bool,
    pub exclude_idle: bool,
    pub pinned: bool,
    pub exclusive: bool,
}

impl Flags {
    pub const NONE: Self = Self {
        exclude_guest: false,
        exclude_host: false,
        exclude_idle: false,
        pinned: false,
        exclusive: false,
    };
}

fn write_letters(f: &mut fmt::Formatter<'_>, letters: &[(bool, char)]) -> fmt::Result {
    let mut set = letters.iter().filter(|&&(is_set, _)| is_set);
    set.try_for_each(|&(_, letter)| f.write_char(letter))
}

impl fmt::Display for Levels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_letters(
            f,
            &[(self.user, 'u'), (self.kernel, 'k'), (self.hypervisor, 'h')],
        )
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letters = [
            (self.exclude_host, 'G'),
            (self.exclude_guest, 'H'),
            (self.exclude_idle, 'I'),
            (self.pinned, 'D'),
            (self.exclusive, 'e'),
        ];
        write_letters(f, &letters)
    }
}
