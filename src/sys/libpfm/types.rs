//! libpfm4's answers, in types that exist in every build.

// Each build makes only some of these.
#![allow(dead_code)]

/// Why vendor names cannot be looked up.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unavailable {
    #[error("vendor names need pmcount's `libpfm` feature, and Linux")]
    Build,
    #[error(
        "vendor names need libpfm4, which did not load ({0}); install it (`libpfm4` on Debian)"
    )]
    Library(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct VendorCode {
    pub pmu_type: u32,
    pub config: [u64; 3],
    pub on_core: bool,
}

#[derive(Debug)]
pub(crate) enum EncodeFailure {
    NoSuchEvent,
    /// The event exists, but the kernel has no PMU for it.
    NotSupported,
    /// The event exists, but not with these attributes. The words are libpfm4's.
    Refused(String),
}

pub(crate) struct VendorEvent {
    /// `EVENT`, or `EVENT.UMASK`.
    pub name: String,
    pub description: String,
}
