//! Why a name or a list of names is refused.

use std::fmt;

use crate::error::{Cause, ErrorKind};
use crate::event::cache::CacheEvent;
use crate::event::source::Source;
use crate::sys::libpfm::Unavailable;

/// The most events that one list may hold.
pub(super) const MAX_EVENTS: usize = 1024;

/// The longest name, modifiers included, in bytes.
pub(super) const MAX_NAME_BYTES: usize = 256;

#[derive(Debug, thiserror::Error)]
pub(crate) enum NameError {
    #[error(
        "unknown event {name}: the nearest name is `{nearest}`{}",
        .vendor_names.map(|obstacle| format!("; {obstacle}")).unwrap_or_default()
    )]
    Unknown {
        name: Quoted,
        nearest: String,
        vendor_names: Option<&'static Unavailable>,
    },
    #[error("unknown event {name}: libpfm4 says \"{reason}\"; the nearest name is `{nearest}`")]
    VendorRefused {
        name: Quoted,
        reason: String,
        nearest: String,
    },
    #[error("cannot count {0}: {NO_VENDOR_PMU}")]
    VendorUnsupported(Quoted),
    #[error("unknown event {0}: that cache has no such operation; count its loads instead")]
    NoSuchOperation(Quoted),
    #[error(
        "unknown event {name}: perf takes `L2` for the last level, which is usually L3; write \
         `{meant}` for that, or use a raw code for the L2 cache"
    )]
    AmbiguousL2 { name: Quoted, meant: CacheEvent },
    #[error("bad raw event {0}: a code is 1 to 16 hex digits, as in `r01cb` or `0x01cb`")]
    BadRawCode(Quoted),
    #[error(
        "bad modifier in {0}: a name may end in `u` (user), `k` (kernel), `h` (hypervisor), `G` \
         (guest), `H` (host), `I` (not idle), `D` (pinned), `e` (exclusive) and `W` (weak \
         group), as in `cycles:uk`"
    )]
    BadModifier(Quoted),
    #[error("modifier `{letter}` in {name} {purpose}, which makes no sense for counting; drop it")]
    ModifierNotForCounting {
        name: Quoted,
        letter: char,
        purpose: &'static str,
    },
    #[error("{0} would always be 0: the event happens only in kernel mode; write `{1}`")]
    KernelOnly(Quoted, Source),
    #[error("{0} would always be 0: software events do not happen in a hypervisor; write `{1}`")]
    NeverInHypervisor(Quoted, Source),
    #[error("cannot count {0}: the kernel does not count a guest's software events; write `{1}`")]
    NeverInGuest(Quoted, Source),
    #[error("cannot count {0}: the event exists only in user mode; write `{1}:u`")]
    UserOnly(Quoted, Source),
    #[error("cannot count {0}: a clock runs in every mode and cannot be split; write `{1}`")]
    IndivisibleClock(Quoted, Source),
    #[error("cannot count {0}: its PMU counts in every mode and cannot leave one out; write `{1}`")]
    Unfiltered(Quoted, Source),
    #[error("cannot count {0}: memory does not belong to a mode; write `{1}`")]
    IndivisibleMemory(Quoted, Source),
    #[error(
        "cannot count {0}: `G`, `H`, `I`, `D` and `e` are for the kernel's events; write `{1}`"
    )]
    NotAKernelEvent(Quoted, Source),
    #[error("cannot read {0}: a slash is not closed; the form is `pmu/term=value,.../`")]
    UnclosedSlash(Quoted),
    #[error(
        "cannot read {0}: a group is `{{a,b}}` or `{{a,b}}:modifiers`, and holds no other group"
    )]
    BadGroup(Quoted),
    #[error("{0} does not lead its group; put `D` and `e` on the first event, or after the braces")]
    NotTheLeader(Quoted),
    #[error("unknown PMU in {0}: this machine has {1}")]
    UnknownPmu(Quoted, String),
    #[error("cannot count {0}: {NO_CORE_PMU}")]
    NoCorePmu(Quoted),
    #[error(
        "{0} is an event of several PMUs that count unlike things ({1}); name one, in the form `pmu/event/`"
    )]
    SeveralPmus(Quoted, String),
    #[error("unknown term or event {term} in {name}: the nearest name is `{nearest}`")]
    UnknownTerm {
        name: Quoted,
        term: Quoted,
        nearest: String,
    },
    #[error(
        "bad term {1} in {0}: write `term` or `term=value`, with 64 bits in decimal or `0x` hex"
    )]
    BadTerm(Quoted, Quoted),
    #[error(
        "bad term {1} in {0}: a name has letters, digits and `_-.:=`, and in single quotes also `,*?[]!`"
    )]
    BadGivenName(Quoted, Quoted),
    #[error(
        "term {1} in {0} is for sampling or the perf tool, and makes no sense for counting; drop \
         it"
    )]
    TermNotForCounting(Quoted, Quoted),
    #[error("term {1} in {0} is set twice; keep one")]
    RepeatedTerm(Quoted, Quoted),
    #[error("{1} in {0} is an event, not a term; drop its value")]
    AliasWithValue(Quoted, Quoted),
    #[error("{1} in {0} is a second event; give each its own `pmu/event/`")]
    SecondAlias(Quoted, Quoted),
    #[error("{0} names no event; put one, or its terms, between the slashes")]
    NoTerms(Quoted),
    #[error("cannot read {0}: `{1}` does not take these terms; put a PMU's name before the slash")]
    TakesNoTerms(Quoted, Source),
    #[error(
        "cannot read {0}: the kernel chooses the code of `{1}`, so it takes no term but `name`"
    )]
    GenericWithTerms(Quoted, String),
    #[error("{0} needs a value for `{1}`; add `{1}=N` between the slashes")]
    ValueNeeded(Quoted, String),
    #[error("the value of {term} in {name} is too wide: the largest is {largest:#x}")]
    TooWide {
        name: Quoted,
        term: Quoted,
        largest: u64,
    },
    #[error("cannot make sense of the kernel's file {0} in sysfs; give the code with `config=`")]
    BadSysfsFile(Quoted),
    #[error(
        "bad breakpoint {0}: the form is `mem:ADDRESS[/LENGTH][:ACCESS]`, as in `mem:0x404028/8:w`; \
         the length is 1, 2, 4 or 8, and the access is `r`, `w`, `rw` or `x`"
    )]
    BadBreakpoint(Quoted),
    #[error(
        "cannot look up the tracepoint {0}: tracefs is not mounted; run `mount -t tracefs tracefs \
         /sys/kernel/tracing` as root"
    )]
    NoTracefs(Quoted),
    #[error(
        "cannot look up the tracepoint {0}: {1} may not be read; run as root, or give your group \
         access with tracefs's mount options `gid=` and `mode=750`"
    )]
    TracefsUnreadable(Quoted, Quoted),
    #[error("unknown tracepoint {name}: the nearest name to {word} is `{nearest}`")]
    UnknownTracepoint {
        name: Quoted,
        word: Quoted,
        nearest: String,
    },
    #[error("cannot count the tracepoint {0}: tracefs gives it no number")]
    UncountableTracepoint(Quoted),
    #[error("{0} is a pattern; name each tracepoint, as `events` in tracefs lists them")]
    TracepointPattern(Quoted),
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

const NO_VENDOR_PMU: &str = "libpfm4 knows the event, but finds no PMU for it in this kernel";
const NO_CORE_PMU: &str = "this machine has no PMU (hardware counters), as is usual in virtual \
                           machines; `pmcount list` shows what works without one";

impl NameError {
    /// Whether the name is a tracepoint's, which another machine or user might find.
    pub fn is_of_tracefs(&self) -> bool {
        matches!(
            self,
            Self::NoTracefs(_) | Self::TracefsUnreadable(..) | Self::UnknownTracepoint { .. }
        )
    }

    /// Whether the same name could be right on another machine.
    pub fn depends_on_the_machine(&self) -> bool {
        matches!(
            self,
            Self::Unknown { .. }
                | Self::VendorRefused { .. }
                | Self::VendorUnsupported(_)
                | Self::UnknownPmu(..)
                | Self::NoCorePmu(_)
                | Self::UnknownTerm { .. }
        )
    }
}

impl Cause for NameError {
    fn reason(&self) -> Option<String> {
        match self {
            Self::VendorUnsupported(_) => Some(NO_VENDOR_PMU.to_owned()),
            Self::NoCorePmu(_) => Some(NO_CORE_PMU.to_owned()),
            _ => None,
        }
    }

    fn kind(&self) -> ErrorKind {
        match self {
            Self::Unknown { .. }
            | Self::VendorRefused { .. }
            | Self::NoSuchOperation(_)
            | Self::AmbiguousL2 { .. }
            | Self::UnknownPmu(..)
            | Self::UnknownTracepoint { .. }
            | Self::UnknownTerm { .. } => ErrorKind::UnknownEvent,
            Self::NoTracefs(_) | Self::UncountableTracepoint(_) => ErrorKind::Unsupported,
            Self::TracefsUnreadable(..) => ErrorKind::PermissionDenied,
            Self::NoCorePmu(_) => ErrorKind::NoPmu,
            Self::BadSysfsFile(_) | Self::VendorUnsupported(_) => ErrorKind::Unsupported,
            Self::TooMany => ErrorKind::TooManyEvents,
            _ => ErrorKind::InvalidInput,
        }
    }
}

/// The user's text as a message shows it: in backticks, cut short, and safe for a terminal.
#[derive(Debug)]
pub(crate) struct Quoted(String);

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
