//! How large a repeat may be.

/// The most runs, and the most warm-up runs.
pub(super) const MAX_RUNS: usize = 1_000_000;
/// The most runs times events, which keeps the samples within 256 MiB.
pub(super) const MAX_COUNTS: usize = 16_000_000;
