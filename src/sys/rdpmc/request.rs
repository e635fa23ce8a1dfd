//! What callers ask to read from user space, in types that exist on every platform.

// Without user-space reads, nothing consumes these.
#![cfg_attr(not(has_user_reads), allow(dead_code))]

use crate::sys::os::Errno;
use crate::sys::perf::EventFd;

/// One event of a group. Member 0 is the leader.
pub(crate) struct Member<'a> {
    pub event: &'a EventFd,
    /// Set if a failed attempt at a read adds a known amount to this event, which is then taken off.
    pub constant: Option<Constant>,
}

/// A quantity that a fixed piece of code always adds the same amount to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Constant {
    Instructions,
    Branches,
}

/// Why events cannot be read from user space.
#[derive(Clone, Copy, Debug)]
pub(crate) enum MapFailure {
    Architecture,
    /// The kernel maps the page but does not offer the register.
    NotOffered,
    Os(Errno),
}
