//! What a trace of calls comes to, in a type that exists in every build.

/// A run with more paths through its call graph than this has no call tree.
pub(crate) const MAX_CALL_PATHS: usize = 1_000_000;

/// A function, as it was reached through one chain of callers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TracedPath {
    /// The position of the caller's path.
    pub caller: Option<usize>,
    /// The number that its host has given the function.
    pub function: u32,
    /// Its own, without those of what it called.
    pub instructions: u64,
    pub calls: u64,
}
