//! Events whose meaning was looked up on this machine, in sysfs or in libpfm4.

use super::{Encoding, Scope, Source};
use crate::sys::Interner;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Named {
    /// The canonical name, without modifiers.
    pub spelling: String,
    /// One, or one for each of several PMUs. Their levels and flags are the event's to set.
    pub encodings: Vec<Encoding>,
    pub scope: Scope,
    pub given_name: Option<String>,
    pub scale: Scale,
}

/// What sysfs says that one count is worth.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scale {
    /// Those of an `f64`, which itself is not `Eq`.
    pub factor_bits: u64,
    pub unit: Option<String>,
}

impl Scale {
    pub const NONE: Self = Self {
        factor_bits: 1_f64.to_bits(),
        unit: None,
    };
}

impl Named {
    /// With no scale and no `name=`. There must be an encoding.
    pub fn new(spelling: String, encodings: Vec<Encoding>) -> Self {
        Self {
            spelling,
            scope: encodings[0].scope(),
            encodings,
            given_name: None,
            scale: Scale::NONE,
        }
    }

    pub fn intern(self) -> Source {
        static NAMED: Interner<Named> = Interner::new();
        Source::Named(NAMED.intern(self))
    }
}
