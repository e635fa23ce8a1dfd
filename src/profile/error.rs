//! Why a profile cannot be written or read.

use std::io;
use std::path::PathBuf;

use super::format::{MAX_LABEL_BYTES, MAX_LABELS, VERSION};
use crate::error::Cause;
use crate::{Error, ErrorKind, sys::Errno};

#[derive(Debug, thiserror::Error)]
pub(super) enum ProfileError {
    #[error("cannot create the profile {0:?}: {1}; check that its folder exists and is writable")]
    Create(PathBuf, Errno),
    #[error("cannot write the profile {0:?}: {1}; it holds the spans up to that point")]
    Write(PathBuf, Errno),
    #[error(
        "the profile {0:?} belongs to the parent of this forked process; create a new one here"
    )]
    Forked(PathBuf),
    #[error(
        "the profile {0:?} is complete, but a label was longer than {MAX_LABEL_BYTES} bytes or past the first {MAX_LABELS}; its spans are under `(unknown label)`"
    )]
    LabelLimit(PathBuf),
    #[error("{variable} is {value:?}, which is not {expected}")]
    Environment {
        variable: &'static str,
        value: std::ffi::OsString,
        expected: &'static str,
    },
    #[error("cannot read {0}: {1}")]
    Read(String, Errno),
    #[error("cannot read {0}: {1}")]
    Content(String, Damage),
}

/// What is wrong with a file's content.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Damage {
    #[error("it is not a pmcount profile")]
    Foreign,
    #[error(
        "it has format version {0}, and this release reads up to version {VERSION}; upgrade pmcount"
    )]
    Newer(u32),
    #[error("it is cut short before the end of its header, so it holds no spans")]
    NoHeader,
    #[error("it is damaged in the chunk at byte {offset}: {flaw}")]
    InChunk { offset: u64, flaw: Flaw },
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Flaw {
    #[error("the checksum does not match")]
    Checksum,
    #[error("its length is impossible")]
    Length,
    #[error("it is of an unknown kind, or out of place")]
    Kind,
    #[error("a field is malformed")]
    Field,
    #[error("it belongs to a thread that is not running")]
    Thread,
    #[error("a span has a label that was never defined")]
    Label,
    #[error("a span ends that is not open")]
    Span,
}

impl ProfileError {
    pub fn read(name: &str, error: io::Error) -> Error {
        Error::new(Self::Read(name.to_owned(), error.into()))
    }
}

impl Cause for ProfileError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Create(..) | Self::Write(..) | Self::Read(..) => ErrorKind::Io,
            Self::Forked(_) => ErrorKind::Forked,
            Self::LabelLimit(_) | Self::Environment { .. } => ErrorKind::InvalidInput,
            Self::Content(..) => ErrorKind::BadFile,
        }
    }

    fn errno(&self) -> Option<i32> {
        match self {
            Self::Create(_, errno) | Self::Write(_, errno) | Self::Read(_, errno) => Some(errno.0),
            _ => None,
        }
    }
}
