//! Events whose meaning was looked up on this machine, in sysfs or in libpfm4.

use super::encoding::Encoding;
use super::levels::Scope;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Named {
    /// The canonical name, without modifiers.
    pub spelling: String,
    /// One for each PMU that counts it. The `Event` fills in their levels and flags.
    pub encodings: Vec<Encoding>,
    pub scope: Scope,
    pub given_name: Option<String>,
    pub scale: Scale,
}

/// What sysfs says that one count is worth.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scale {
    /// The factor, kept as bits because `f64` is not `Eq`.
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
    /// An event with no scale and no `name=` term. `encodings` must not be empty.
    pub fn new(spelling: String, encodings: Vec<Encoding>) -> Self {
        Self {
            spelling,
            scope: encodings[0].scope(),
            encodings,
            given_name: None,
            scale: Scale::NONE,
        }
    }
}
