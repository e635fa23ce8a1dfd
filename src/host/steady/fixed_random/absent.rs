//! Stand-ins for platforms with no seccomp.

use std::io::PipeReader;
use std::sync::mpsc::Sender;

use crate::host::steady::outcome::{Refusal, Unfixed};

pub(in crate::host::steady) enum Listener {}

pub(in crate::host::steady) fn install(_: Sender<Listener>) -> Result<(), Refusal> {
    Err(Refusal::Unsupported)
}

pub(in crate::host::steady) fn serve(listener: Listener, _: &PipeReader) -> Unfixed {
    match listener {}
}
