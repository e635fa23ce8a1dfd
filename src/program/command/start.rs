//! Starting a command under the supervisor.

use std::io;
use std::process::{Command, ExitStatus};

use super::clock::Clock;
use super::snapshot::RunSnapshot;
use super::supervisor::{ClockWatcher, SupervisedRun, Supervisor, TranslatedCounts};
use super::tracer;
use super::types::{ClockOptions, Clocked, CommandRefusal, GapCause, TranslationOptions};
use crate::event::{Event, Quantity};
use crate::functions::Functions;
use crate::sys::trace::StartGate;
use crate::translate::arch::pose;
use crate::translate::cache::Counting;
use crate::translate::weights::Quantities;

/// Runs one command in translation, any number of times.
pub struct CommandTranslator {
    gate: StartGate,
    options: TranslationOptions,
    counting: Counting,
}

/// What one run of a command executed.
pub struct Translated {
    outcome: SupervisedRun,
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
            return Err(CommandRefusal::OldCpu.into());
        }
        let gate = StartGate::install(command)?;
        let wanted = Quantities::from_iter(events.iter().filter_map(|it| it.quantity()));
        // One counter for each edge costs less than an addition to each of several totals.
        let by_address = options.keeps_functions || wanted.iter().count() > 1;
        let counting = Counting {
            quantities: wanted,
            totals: match (options.traces_calls, by_address) {
                (true, _) => Quantities::only(Quantity::Instructions),
                (false, true) => Quantities::NONE,
                (false, false) => wanted,
            },
            has_single_totals: options.traces_calls,
            traces_calls: options.traces_calls,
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
        self.supervise(command, started, None, None)
    }

    /// Like [`run`](Self::run), under a clock that `watcher` moves.
    pub fn run_watched(
        &self,
        command: &mut Command,
        started: &mut dyn FnMut(u32),
        watcher: &mut dyn ClockWatcher,
    ) -> io::Result<(ExitStatus, Translated)> {
        let clock = TranslatedCounts::watched_clock();
        self.supervise(command, started, Some(clock), Some(watcher))
    }

    /// Runs a command once, under a clock that counts `quantity`.
    pub(super) fn run_clocked(
        command: &mut Command,
        quantity: Quantity,
        options: ClockOptions,
        started: &mut dyn FnMut(u32),
    ) -> io::Result<(ExitStatus, Clocked)> {
        let translation = TranslationOptions {
            is_portable: options.is_portable,
            keeps_functions: false,
            traces_calls: false,
        };
        let translator = Self::new(command, &[options.event], translation)?;
        let clock = TranslatedCounts::clock_on_board(quantity, options)?;
        let (status, Translated { outcome, .. }) =
            translator.supervise(command, started, Some(clock), None)?;
        let clocked = Clocked {
            gaps: outcome.gaps.0,
            clock: outcome.clock,
            left_threads_running: outcome.left_threads_running,
        };
        Ok((status, clocked))
    }

    fn supervise(
        &self,
        command: &mut Command,
        started: &mut dyn FnMut(u32),
        clock: Option<Clock<TranslatedCounts>>,
        watcher: Option<&mut dyn ClockWatcher>,
    ) -> io::Result<(ExitStatus, Translated)> {
        let child = tracer::start(&self.gate, command)?;
        started(child.0);
        let supervisor = Supervisor::new(child, self.options, self.counting, clock);
        let ended = supervisor.run(watcher);
        super::cache::dismiss_workers();
        let (status, mut outcome) = ended?;
        if outcome.executions.lacks_allocators() {
            (outcome.gaps).note(
                &command.get_program().to_string_lossy(),
                GapCause::NoAllocator,
            );
        }
        Ok((
            status,
            Translated {
                outcome,
                is_portable: self.options.is_portable,
            },
        ))
    }
}

impl Translated {
    /// A sentence for each program that ran natively, in whole or in part, and so is missing.
    pub fn gaps(&self) -> &[String] {
        &self.outcome.gaps.0
    }

    /// Whether something that the command started was still running at its end.
    pub fn left_threads_running(&self) -> bool {
        self.outcome.left_threads_running
    }

    /// The CPU that a portable run saw.
    pub(crate) fn fixed_cpu(&self) -> Option<&'static str> {
        pose::name().filter(|_| self.is_portable)
    }

    pub(crate) fn traces_calls(&self) -> bool {
        self.outcome.executions.calls.is_some()
    }

    pub(crate) fn total(&self, quantity: Quantity) -> u64 {
        self.outcome.executions.total(quantity)
    }

    /// `None` unless they were kept.
    pub(crate) fn functions(&self, quantity: Quantity) -> Option<Functions> {
        Some(self.as_run(self.outcome.executions.functions(quantity)?))
    }

    /// The functions in a snapshot of this run. `None` unless they were kept, and `event` is translated.
    pub fn functions_in(&self, snapshot: &RunSnapshot, event: Event) -> Option<Functions> {
        let executions = &self.outcome.executions;
        Some(self.as_run(executions.functions_in(snapshot, event.quantity()?)?))
    }

    fn as_run(&self, functions: Functions) -> Functions {
        // What asked the CPU got the same answer as on any machine.
        match self.is_portable {
            true => functions.independent_of_cpu(),
            false => functions,
        }
    }
}
