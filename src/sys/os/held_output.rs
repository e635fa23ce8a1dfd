//! Holding standard output back for a moment, to read what a library prints there.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use super::errno::Errno;

/// Until it is released, standard output goes to memory.
pub(crate) struct HeldOutput {
    held: File,
    original: OwnedFd,
}

impl HeldOutput {
    pub fn begin() -> io::Result<Self> {
        let original = io::stdout().as_fd().try_clone_to_owned()?;
        // SAFETY: the name is a C string.
        let descriptor =
            Errno::check(unsafe { libc::memfd_create(c"stdout".as_ptr(), libc::MFD_CLOEXEC) })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let held = unsafe { File::from_raw_fd(descriptor) };
        send_output_to(&held)?;
        Ok(Self { held, original })
    }

    /// Gives what was written meanwhile, which the caller has to pass on.
    pub fn release(mut self) -> io::Result<Vec<u8>> {
        send_output_to(&self.original)?;
        let mut written = Vec::new();
        self.held.rewind()?;
        self.held.read_to_end(&mut written)?;
        Ok(written)
    }
}

fn send_output_to(target: &impl AsRawFd) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.flush()?;
    // SAFETY: both descriptors are open, and standard output stays so.
    Errno::check(unsafe { libc::dup2(target.as_raw_fd(), libc::STDOUT_FILENO) })?;
    Ok(())
}
