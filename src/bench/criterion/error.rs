//! Why a benchmark cannot be set up, or its results saved.

use std::io;
use std::path::PathBuf;

use crate::error::Cause;
use crate::{Error, ErrorKind, Event, Missing};

#[derive(Debug, thiserror::Error)]
pub(super) enum SetupError {
    #[error("{0} (the event comes from PMCOUNT_EVENT)")]
    Override(Error),
    #[error("none of the events can be counted:{}", one_to_a_line(.0))]
    NoEvent(Vec<Error>),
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
    pub fn of_override(error: Error) -> Error {
        Error::new(Self::Override(error))
    }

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
            Self::Override(error) => error.kind(),
            Self::NoEvent(errors) => errors.first().map_or(ErrorKind::Unsupported, Error::kind),
            Self::Uncalibrated(..) => ErrorKind::Busy,
            Self::File { .. } => ErrorKind::Io,
        }
    }

    fn errno(&self) -> Option<i32> {
        match self {
            Self::Override(error) => error.errno(),
            Self::NoEvent(errors) => errors.first()?.errno(),
            Self::Uncalibrated(..) => None,
            Self::File { errno, .. } => *errno,
        }
    }
}

fn one_to_a_line(errors: &[Error]) -> String {
    errors.iter().map(|error| format!("\n  {error}")).collect()
}
