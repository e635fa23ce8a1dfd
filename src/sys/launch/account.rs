//! What a command has used, in a type that exists on every platform.

/// The kernel's account of a process, and of the descendants that it waited for.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub(crate) user_nanos: u64,
    pub(crate) system_nanos: u64,
    /// Of the largest of them.
    pub(crate) peak_bytes: u64,
}
