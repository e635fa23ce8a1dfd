//! Why a name or a list of names is refused.

use std::fmt;

use super::cache::CacheEvent;
use super::{MAX_EVENTS, MAX_NAME_BYTES, Source};
use crate::error::{Cause, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(super) enum NameError {
    #[error("unknown event {name}: the nearest name is `{nearest}`")]
    Unknown { name: Quoted, nearest: String },
    #[error("unknown event {0}: that cache has no such operation; count its loads instead")]
    NoSuchOperation(Quoted),
    #[error(
        "unknown event {name}: perf takes `L2` for the last level, which is usually L3; \
         write `{meant}` for that, or use a raw code for the L2 cache"
    )]
    AmbiguousL2 { name: Quoted, meant: CacheEvent },
    #[error("bad raw event {0}: a code is 1 to 16 hex digits, as in `r01cb` or `0x01cb`")]
    BadRawCode(Quoted),
    #[error(
        "bad modifier in {0}: after the colon come `u` (user), `k` (kernel) or `h` (hypervisor)"
    )]
    BadModifier(Quoted),
    #[error("{name} would always be 0: the event happens only in kernel mode; write `{event}`")]
    KernelOnly { name: Quoted, event: Source },
    #[error(
        "{name} would always be 0: software events do not happen in a hypervisor; write `{event}`"
    )]
    NeverInHypervisor { name: Quoted, event: Source },
    #[error("cannot count {name}: the event exists only in user mode; write `{event}:u`")]
    UserOnly { name: Quoted, event: Source },
    #[error("cannot count {name}: a clock runs in every mode and cannot be split; write `{event}`")]
    IndivisibleClock { name: Quoted, event: Source },
    #[error(
        "cannot read {0}: `pmu/terms/` and `{{group}}` are not supported; \
         write plain names or raw codes, as in `instructions,r01cb`"
    )]
    UnsupportedSyntax(Quoted),
    #[error("{0} is a list, where one event is expected; parse each name separately")]
    NotOneEvent(Quoted),
    #[error("event name {0} is longer than the limit of {MAX_NAME_BYTES} bytes")]
    TooLong(Quoted),
    #[error("no event is named; give one, such as `instructions`")]
    Empty,
    #[error("item {position} of the event list {list} is empty; remove the extra comma")]
    EmptyItem { list: Quoted, position: usize },
    #[error("the event list is longer than the limit of {MAX_EVENTS} events; split it")]
    TooMany,
}

impl Cause for NameError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Unknown { .. } | Self::NoSuchOperation(_) | Self::AmbiguousL2 { .. } => {
                ErrorKind::UnknownEvent
            }
            Self::TooMany => ErrorKind::TooManyEvents,
            _ => ErrorKind::InvalidInput,
        }
    }
}

/// The user's text as a message shows it: in backticks, cut short, and safe for a terminal.
#[derive(Debug)]
pub(super) struct Quoted(String);

impl Quoted {
    const MAX_CHARS: usize = 64;

    pub fn new(text: &str) -> Self {
        let mut chars = text.chars();
        let shown = chars.by_ref().take(Self::MAX_CHARS);
        let mut escaped: String = shown.flat_map(char::escape_debug).collect();
        if chars.next().is_some() {
            escaped.push_str("...");
        }
        Self(escaped)
    }
}

impl fmt::Display for Quoted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.0)
    }
}
