//! The crate's one error type. Each module describes its own failures as a [`Cause`].

use std::fmt;
use std::sync::Arc;

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not be done. Its message names the event, the cause and the remedy.
///
/// ```
/// use pmcount::{ErrorKind, Event};
///
/// let error = "instrutions".parse::<Event>().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::UnknownEvent);
/// assert!(error.to_string().contains("`instructions`"));
/// ```
#[derive(Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(Arc<dyn Cause>);

impl Error {
    /// The class of failure, for programs that react to it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// The `errno` that the kernel gave, if the failure came from a system call.
    #[doc(alias = "raw_os_error")]
    pub fn errno(&self) -> Option<i32> {
        self.0.errno()
    }

    pub(crate) fn as_cause(&self) -> &dyn Cause {
        &*self.0
    }

    #[cold]
    pub(crate) fn new(cause: impl Cause) -> Self {
        Self(Arc::new(cause))
    }

    /// The same failure with another message.
    pub(crate) fn reworded(&self, message: String) -> Self {
        Self::new(Worded {
            kind: self.kind(),
            errno: self.errno(),
            message,
        })
    }
}

// `unwrap` and `fn main() -> Result` print this form, so it carries the whole message.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind(), self.0)
    }
}

/// A typed failure whose `Display` is the complete message.
pub(crate) trait Cause:
    std::error::Error + Send + Sync + std::panic::RefUnwindSafe + 'static
{
    fn kind(&self) -> ErrorKind;

    fn errno(&self) -> Option<i32> {
        None
    }

    /// The cause alone, if the message also names the event or a remedy for programmers.
    fn reason(&self) -> Option<String> {
        None
    }
}

/// A failure that has been put into words already.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Worded {
    pub kind: ErrorKind,
    pub errno: Option<i32>,
    pub message: String,
}

impl Cause for Worded {
    fn kind(&self) -> ErrorKind {
        self.kind
    }

    fn errno(&self) -> Option<i32> {
        self.errno
    }
}

/// The classes of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No event has that name.
    UnknownEvent,
    /// An event name, a list or another argument is malformed or past a stated limit.
    InvalidInput,
    /// The options, the events and the kind of handle do not go together.
    Conflict,
    /// The machine has no hardware counters, as in most virtual machines.
    NoPmu,
    /// The system, kernel or CPU lacks this event or feature.
    Unsupported,
    /// `kernel.perf_event_paranoid`, a security module or the target's owner forbids it.
    PermissionDenied,
    /// A seccomp filter, such as a container's, blocks `perf_event_open`.
    Seccomp,
    /// The events need more hardware registers than there are, or exceed a stated limit.
    TooManyEvents,
    /// Something else holds the counters, or the target would not keep still.
    Busy,
    /// The limit on open file descriptors is reached.
    DescriptorLimit,
    /// The limit on locked memory is reached.
    LockedMemoryLimit,
    /// The target process or thread does not exist.
    NoSuchProcess,
    /// The target CPU does not exist or is offline.
    NoSuchCpu,
    /// No event is known to count interrupts on this CPU, so none can be subtracted.
    NoIrqEvent,
    /// A hardware counter opens, but does not move in a loop of known length.
    NotCounting,
    /// The handle belongs to the process that this one was forked from.
    Forked,
    /// A file is damaged, is of another kind, or has a newer format.
    BadFile,
    /// Any other failure of the operating system.
    Io,
    /// A region counted more than its budget allows.
    OverBudget,
    /// A budget could not be checked, because a run had no value.
    NoValue,
}
