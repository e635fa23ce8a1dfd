//! What any kind of profile file comes down to: for each thread, span boundaries in order, and what
//! was counted from each to the next.

use std::fmt;

use crate::error::{Error, Result};
use crate::profile::format::Header;

pub(crate) trait Timeline: Send {
    /// Sets `interval` to each event's count since the thread's previous step, with the profiler's
    /// own cost taken off, or to `None` where the counter was lost. Adds to `catalogue` whatever the
    /// step refers to.
    fn next_step(
        &mut self,
        catalogue: &mut Catalogue,
        interval: &mut [Option<u64>],
    ) -> Result<Option<Step>>;

    /// What an event's counter showed at the last step, if that began or ended a span.
    fn raw_reading(&self, event: usize) -> Option<u64>;

    /// The error for the last step, if it ended a span that is not open.
    fn unmatched_end(&self) -> Error;
}

/// An index into [`Catalogue::threads`], and what that thread does.
pub(crate) type Step = (usize, SpanAction);

#[derive(Clone, Copy, Debug)]
pub(crate) enum SpanAction {
    /// Begins the span with this id. Ids must grow within a thread.
    Begin(u64, Activity, SpanName),
    Hit(SpanName),
    /// Hits of which only the number is known. The interval is empty.
    HitCount(SpanName, u64),
    /// Nothing happens but the interval.
    Pass,
    /// Gives the innermost span the next parent's number. It has no interval.
    Parent,
    /// Ends the open span with this id or, failing that, with one that is less by a multiple of the
    /// format's period. With no id, it ends the innermost.
    End(Option<u64>),
    ThreadEnd,
}

/// What a span or a hit is called, and where it belongs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpanName {
    /// An index into [`Catalogue::labels`].
    pub label: u32,
    pub argument: Option<RawArgument>,
    /// The number of the parent that it names.
    pub under: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RawArgument {
    Number(u64),
    /// An index into [`Catalogue::labels`].
    Label(u32),
}

/// Everything in a profile apart from its spans. Labels, threads and warnings grow as it is read.
#[derive(Debug, Default)]
pub(crate) struct Catalogue {
    pub header: Header,
    pub labels: Vec<Box<str>>,
    pub threads: Vec<ThreadInfo>,
    pub warnings: Vec<Warning>,
}

/// What a span does for its label. Only rustc's profiles have `Loading` and `Hashing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activity {
    /// The work itself. Only these spans count as calls.
    Running,
    /// Loading a query's result from the incremental cache.
    Loading,
    /// Hashing a query's result.
    Hashing,
    /// Waiting for another thread to finish the query, as in [`Profiler::blocked`](crate::Profiler::blocked).
    Waiting,
}

/// A thread that recorded spans.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadInfo {
    pub(crate) id: u32,
    pub(crate) name: Option<String>,
    pub(crate) overhead: Vec<u64>,
}

impl ThreadInfo {
    /// The kernel's id for it, or the writer's own in a measureme file.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The name that it was started with, if any.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// For each event, the least that an empty span counted on this thread before correction.
    /// Empty if that is not known.
    pub fn overhead(&self) -> &[u64] {
        &self.overhead
    }
}

/// Something that makes a profile less than complete.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// The run did not finish, as after a panic or a crash, or the file has lost its end. All
    /// its whole records were read.
    CutShort,
    /// A thread could not open its counters, so its spans are all lost.
    #[non_exhaustive]
    NoCounters {
        /// An index into the profile's threads.
        thread: usize,
        /// The error's message.
        reason: String,
    },
    /// A thread could not open an optional event, which so has no value in its spans.
    #[non_exhaustive]
    EventAbsent {
        /// An index into the profile's threads.
        thread: usize,
        /// An index into the profile's events.
        event: usize,
        /// The error's message.
        reason: String,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CutShort => f.write_str(
                "the profile is cut short: its run did not finish, as after a panic, a crash or \
                 without `finish`, or the file has lost its end",
            ),
            Self::EventAbsent { thread, reason, .. } => write!(
                f,
                "thread {thread} has no value for an event: {}",
                reason.escape_debug()
            ),
            Self::NoCounters { thread, reason } => write!(
                f,
                "thread {thread} has no counts: {}",
                reason.escape_debug()
            ),
        }
    }
}
