//! The kernel's reason for refusing a call.

use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", io::Error::from(*self))]
pub(crate) struct Errno(pub(crate) i32);

impl Errno {
    /// Passes on the result of a call that returns a negative number on failure.
    #[cfg(has_perf)]
    #[inline]
    pub(crate) fn check<T: PartialOrd + From<i8>>(result: T) -> Result<T, Self> {
        if result < T::from(0) {
            Err(Self::last())
        } else {
            Ok(result)
        }
    }

    #[cfg(has_perf)]
    #[cold]
    pub(crate) fn last() -> Self {
        Self::from(io::Error::last_os_error())
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        Self::from_raw_os_error(errno.0)
    }
}
