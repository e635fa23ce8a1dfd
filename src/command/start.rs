//! Starting a command under the supervisor.

use std::process::{Command, ExitStatus};
use std::{io, panic, thread};

use super::supervisor::{Outcome, Supervisor};
use super::types::{Refusal, TranslationOptions};
use crate::event::{Event, Quantity};
use crate::functions::Functions;
use crate::sys::trace::{self, Gate, Tracee};
use crate::translate::arch::pose;
use crate::translate::cache::Counting;
use crate::translate::weights::Quantities;

/// Runs one command in translation, any number of times.
pub struct CommandTranslator {
    gate: Gate,
    options: TranslationOptions,
    counting: Counting,
}

/// What one run of a command executed.
pub struct Translated {
    outcome: Outcome,
    is_portable: bool,
}

impl CommandTranslator {
    /// From now on, `command` can be started only by [`run`](Self::run).
    pub fn new(
        command: &mut Command,
        events: &[Event],
        options: TranslationOptions,
    ) -> io::Result<Self> {
        if options.is_portable && pose::name().is_none() {
            return Err(Refusal::OldCpu.into());
        }
        let gate = Gate::install(command)?;
        let wanted = Quantities::from_iter(events.iter().filter_map(|it| it.quantity()));
        // One counter for each edge costs less than an addition to each of several totals.
        let by_address = options.keeps_functions || wanted.iter().count() > 1;
        let counting = Counting {
            totals: if by_address { Quantities::NONE } else { wanted },
            by_address,
            ..Counting::default()
        };
        Ok(Self {
            gate,
            options,
            counting,
        })
    }

    /// Runs the command to its end, and tells `started` its process id. It collects any child of
    /// this process. After an error, what is left of the command dies with the calling thread.
    pub fn run(
        &self,
        command: &mut Command,
        started: &mut dyn FnMut(u32),
    ) -> io::Result<(ExitStatus, Translated)> {
        let child = self.start(command)?;
        started(child.0);
        let (status, outcome) = Supervisor::new(child, self.options, self.counting).run()?;
        Ok((
            status,
            Translated {
                outcome,
                is_portable: self.options.is_portable,
            },
        ))
    }

    /// `spawn` returns only after the exec, and tracing must begin before. So it has a thread.
    fn start(&self, command: &mut Command) -> io::Result<Tracee> {
        thread::scope(|scope| {
            let spawn = || {
                command
                    .spawn()
                    .or_else(|error| self.gate.cancel().and(Err(error)))
            };
            let spawner = thread::Builder::new().spawn_scoped(scope, spawn)?;
            let mut seized = Ok(());
            if let Some(child) = self.gate.arrival()? {
                seized = child.seize();
                match seized {
                    Ok(()) => self.gate.open()?,
                    Err(_) => drop(child.send(libc::SIGKILL)),
                }
                trace::wait_for_exec(child);
            }
            let child = (spawner.join()).unwrap_or_else(|payload| panic::resume_unwind(payload));
            seized.map_err(Refusal::NoTracing)?;
            Ok(Tracee(child?.id()))
        })
    }
}

impl Translated {
    /// A sentence for each program that ran natively, in whole or in part, and so is missing.
    pub fn gaps(&self) -> &[String] {
        &self.outcome.gaps
    }

    /// Whether something that the command started was still running at its end.
    pub fn left_threads_running(&self) -> bool {
        self.outcome.left_threads_running
    }

    /// The CPU that a portable run saw.
    pub(crate) fn fixed_cpu(&self) -> Option<&'static str> {
        pose::name().filter(|_| self.is_portable)
    }

    pub(crate) fn total(&self, quantity: Quantity) -> u64 {
        self.outcome.executions.total(quantity)
    }

    /// `None` unless they were kept.
    pub(crate) fn functions(&self, quantity: Quantity) -> Option<Functions> {
        let functions = self.outcome.executions.functions(quantity)?;
        // What asked the CPU got the same answer as on any machine.
        Some(if self.is_portable {
            functions.independent_of_cpu()
        } else {
            functions
        })
    }
}
