//! Looking up vendors' event names in libpfm4.

#[cfg(not(all(has_perf, feature = "libpfm")))]
mod absent;
#[cfg(all(has_perf, feature = "libpfm"))]
mod library;
mod types;

#[cfg(not(all(has_perf, feature = "libpfm")))]
pub(crate) use absent::{Library, library};
#[cfg(all(has_perf, feature = "libpfm"))]
pub(crate) use library::{Library, library};
pub(crate) use types::{EncodeFailure, Unavailable, VendorCode};
