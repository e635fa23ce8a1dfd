//! What a builder collects.

use super::target::Target;
use crate::error::Error;
use crate::event::{Braces, Event};
use crate::sys::Fence;

/// An event and whether the machine may lack it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RequestedEvent {
    pub event: Event,
    pub optional: bool,
    /// The `{...}` that it was written in.
    pub braces: Option<Braces>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub target: Target,
    pub inherit: bool,
    /// Whether `inherit` was turned off by name, so that a benchmark wants its own thread alone.
    pub declines_inherit: bool,
    pub enable_on_exec: bool,
    pub multiplex: bool,
    pub fence: Fence,
    pub require_rdpmc: bool,
    pub pin_to_core_type: bool,
    pub irq_event: Option<u64>,
    pub step_limit: Option<u64>,
    pub calls: bool,
    /// Why `first_of` or `PMCOUNT_EVENT` left other events out. The handle reports these.
    pub passed_over: Vec<Error>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum HandleKind {
    Counter,
    Group,
    Reader,
    GroupReader,
}
