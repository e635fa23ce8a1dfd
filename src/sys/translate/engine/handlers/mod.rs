//! Showing the program's signal handlers the program's own state.
//!
//! The kernel gives a handler the address at which the thread really is, which in a region is that of a
//! copy. A runtime that looks the address up would not find it, and an unwinder could not go on from it.
//! So each handler is installed behind a *wrapper*, which changes the context first.

mod cancellation;
mod context;
mod timing;
mod wrappers;

pub(super) use cancellation::expect_cancellation;
pub(super) use timing::{unwrap_at_exit, unwrap_unless_needed, wrap_after};
pub(super) use wrappers::{change_action, wrap_all, wrap_faults};
