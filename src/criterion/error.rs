//! Why a benchmark cannot be set up, or its results saved.

use std::io;
use std::path::PathBuf;

use crate::counter::Missing;
use crate::error::{Cause, Error, ErrorKind};
use crate::event::Event;

#[derive(Debug, thiserror::Error)]
pub(super) enum SetupError {
    #[error("cannot count `{0}`: no empty sample had a value: {1}")]
    Uncalibrated(Event, Missing),
    #[error("cannot save the results that PMCOUNT_RESULTS asks for: {path:?}: {reason}")]
    File {
        path: PathBuf,
        reason: String,
        errno: Option<i32>,
    },
}

impl SetupError {
    pub fn of_file(path: impl Into<PathBuf>, error: &io::Error) -> Error {
        Error::new(Self::File {
            path: path.into(),
            reason: error.to_string(),
            errno: error.raw_os_error(),
        })
    }
}

impl Cause for SetupError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Uncalibrated(..) => ErrorKind::Busy,
            Self::File { .. } => ErrorKind::Io,
        }
    }

    fn errno(&self) -> Option<i32> {
        match self {
            Self::Uncalibrated(..) => None,
            Self::File { errno, .. } => *errno,
        }
    }
}
