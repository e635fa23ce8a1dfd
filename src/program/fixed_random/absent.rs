//! Stand-ins for platforms with no seccomp.

use std::io::PipeReader;
use std::sync::mpsc::Sender;

use crate::host::steady::outcome::{SteadyRefusal, Unfixed};

pub(in crate::program) enum Listener {}

pub(in crate::program) fn install(_: Sender<Listener>) -> Result<(), SteadyRefusal> {
    Err(SteadyRefusal::Unsupported)
}

pub(in crate::program) fn serve(listener: Listener, _: &PipeReader) -> Unfixed {
    match listener {}
}
