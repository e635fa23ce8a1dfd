//! Why a profile cannot be written or read.

use std::io;
use std::path::PathBuf;

use super::format::{Flaw, MAX_LABEL_BYTES, MAX_LABELS, MAX_PARENTS, VERSION};
use crate::error::{Cause, Error, ErrorKind};
use crate::sys::Errno;

#[derive(Debug, thiserror::Error)]
pub(super) enum ProfileError {
    #[error("cannot create the profile {0:?}: {1}; check that its folder exists and is writable")]
    Create(PathBuf, Errno),
    #[error(
        "another profiler is writing {0:?}; give each its own file, as `%p` in PMCOUNT_PROFILE \
         does"
    )]
    InUse(PathBuf),
    #[error("cannot write the profile {0:?}: {1}; it holds the spans up to that point")]
    Write(PathBuf, Errno),
    #[error(
        "the profile {0:?} belongs to the parent of this forked process; create a new one here"
    )]
    Forked(PathBuf),
    #[error(
        "the profile {0:?} is complete, but a label was longer than {MAX_LABEL_BYTES} bytes or \
         past the first {MAX_LABELS}; its spans are under `(unknown label)`"
    )]
    LabelLimit(PathBuf),
    #[error(
        "the profile {0:?} is complete, but `current_span` was called over {MAX_PARENTS} times; \
         later spans do not name their parents"
    )]
    ParentLimit(PathBuf),
    #[error("a process-wide profiler is installed already, and a process can have only one")]
    Installed,
    #[error("cannot read {0}: {1}")]
    Read(String, Errno),
    #[error("cannot read {0}: {1}")]
    Content(String, Damage),
    #[error("cannot read {0}, a measureme profile: {1}")]
    Measureme(String, MeasuremeFlaw),
}

/// Why a `.mm_profdata` file cannot be read.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum MeasuremeFlaw {
    #[cfg(not(feature = "measureme"))]
    #[error("that needs pmcount's feature `measureme`, which is off in this build")]
    FeatureOff,
    #[error(
        "it has format version {0}, and this release reads versions {known:?}; use a pmcount and a rustc of about the same age",
        known = super::format::MEASUREME_VERSIONS
    )]
    Version(u32),
    #[error("it is cut short, and its labels come last; let its writer run to the end")]
    CutShort,
    #[error("it is larger than the limit of {} GiB", super::format::MAX_MEASUREME_BYTES >> 30)]
    TooLarge,
    #[error("it is damaged: a page has an impossible kind, length or header")]
    Page,
    #[error("it is damaged or cut short: a label is missing, is not UTF-8 or includes itself")]
    Text,
    #[error("it is damaged: its labels expand to many times the size of the file")]
    Expansion,
    #[error("it is damaged: its metadata is missing or malformed")]
    Metadata,
    #[error("it is damaged: a span ends before it starts")]
    Backwards,
}

/// What is wrong with a file's content.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Damage {
    #[error("it is not a pmcount profile")]
    Foreign,
    #[error(
        "it has format version {0}, and this release reads up to version {VERSION}; upgrade \
         pmcount"
    )]
    Newer(u32),
    #[error("it is cut short before the end of its header, so it holds no spans")]
    NoHeader,
    #[error("it is damaged in the chunk at byte {offset}: {flaw}")]
    InChunk { offset: u64, flaw: Flaw },
}

impl ProfileError {
    pub fn read(name: &str, error: io::Error) -> Error {
        Error::new(Self::Read(name.to_owned(), error.into()))
    }
}

impl MeasuremeFlaw {
    /// The error for the file with this name.
    pub fn of(self, name: &str) -> Error {
        Error::new(ProfileError::Measureme(name.to_owned(), self))
    }
}

impl Cause for ProfileError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Create(..) | Self::Write(..) | Self::Read(..) => ErrorKind::Io,
            Self::InUse(_) | Self::Installed => ErrorKind::Busy,
            Self::Forked(_) => ErrorKind::Forked,
            Self::LabelLimit(_) | Self::ParentLimit(_) => ErrorKind::InvalidInput,
            Self::Content(..) | Self::Measureme(..) => ErrorKind::BadFile,
        }
    }

    fn errno(&self) -> Option<i32> {
        match self {
            Self::Create(_, errno) | Self::Write(_, errno) | Self::Read(_, errno) => Some(errno.0),
            _ => None,
        }
    }
}
