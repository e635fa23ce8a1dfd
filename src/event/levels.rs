//! Privilege levels, as the modifiers `:u`, `:k` and `:h` choose them.

use std::fmt::{self, Write};

/// The levels that are counted. At least one is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

    /// Reads the letters after the colon.
    pub fn parse(letters: &str) -> Option<Self> {
        let mut levels = Self {
            user: false,
            ..Self::USER
        };
        for letter in letters.chars() {
            // `H` is not folded: perf gives it another meaning, "host only".
            match letter {
                'u' | 'U' => levels.user = true,
                'k' | 'K' => levels.kernel = true,
                'h' => levels.hypervisor = true,
                _ => return None,
            }
        }
        (!letters.is_empty()).then_some(levels)
    }
}

impl fmt::Display for Levels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        [(self.user, 'u'), (self.kernel, 'k'), (self.hypervisor, 'h')]
            .into_iter()
            .filter(|&(counted, _)| counted)
            .try_for_each(|(_, letter)| f.write_char(letter))
    }
}
