//! Running a command whose clock counts an event, with the back end that the event needs.

use std::io;
use std::process::{Command, ExitStatus};

#[cfg(not(has_translator))]
use super::absent::CommandTranslator;
#[cfg(has_translator)]
use super::start::CommandTranslator;
use super::types::{ClockOptions, Clocked};

/// Runs the command to its end, once, and tells `started` its process id. It collects any child of
/// this process.
pub fn run_clocked(
    command: &mut Command,
    options: ClockOptions,
    started: &mut dyn FnMut(u32),
) -> io::Result<(ExitStatus, Clocked)> {
    if let Some(quantity) = options.event.quantity() {
        return CommandTranslator::run_clocked(command, quantity, options, started);
    }
    #[cfg(has_tracer)]
    {
        let gate = crate::sys::trace::StartGate::install(command)?;
        let child = super::tracer::start(&gate, command)?;
        started(child.0);
        super::kernel_clock::run(child, options)
    }
    #[cfg(not(has_tracer))]
    Err(super::types::CommandRefusal::ClockPlatform.into())
}
