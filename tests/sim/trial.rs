//! Tests whose body runs on the rig, in a second copy of the test binary.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::{env, io, panic};

use libtest_mimic::{Arguments, Completion, Failed};
use nix::sys::signal::Signal;

use super::{Machine, guest};

/// Names the trial that the second copy is to run.
const GUEST_VARIABLE: &str = "PMCOUNT_SIM_TRIAL";

pub struct Trial {
    name: String,
    machine: Option<Machine>,
    body: Box<dyn FnOnce() + Send>,
    fatal_signal: Option<Signal>,
    ignored_because: Option<&'static str>,
}

/// A test that passes if `body`, run on `machine`, does not panic.
pub fn trial(
    name: impl Into<String>,
    machine: Machine,
    body: impl FnOnce() + Send + 'static,
) -> Trial {
    Trial {
        machine: Some(machine),
        ..host_trial(name, body)
    }
}

/// A test that runs outside the rig, and starts programs on it with [`Machine::run`].
pub fn host_trial(name: impl Into<String>, body: impl FnOnce() + Send + 'static) -> Trial {
    Trial {
        name: name.into(),
        machine: None,
        body: Box::new(body),
        fatal_signal: None,
        ignored_because: None,
    }
}

impl Trial {
    /// Passes only if this signal ends the guest.
    pub fn dies_of(self, signal: Signal) -> Self {
        Self {
            fatal_signal: Some(signal),
            ..self
        }
    }

    pub fn ignored_if(mut self, condition: bool, reason: &'static str) -> Self {
        self.ignored_because = self.ignored_because.or(condition.then_some(reason));
        self
    }

    pub fn release_only(self) -> Self {
        self.ignored_if(cfg!(debug_assertions), "holds only in a release build")
    }

    /// Puts the test under a heading, as a module would.
    pub fn under(self, topic: &str) -> Self {
        Self {
            name: format!("{topic}::{}", self.name),
            ..self
        }
    }

    fn run(self) -> Result<Completion, Failed> {
        if let Some(reason) = self.ignored_because {
            return Ok(Completion::ignored_with(reason));
        }
        let Some(machine) = self.machine else {
            (self.body)();
            return Ok(Completion::Completed);
        };
        let mut command = Command::new(env::current_exe()?);
        command.env(GUEST_VARIABLE, &self.name);
        let outcome = machine.run(command)?;
        let passed = match self.fatal_signal {
            Some(signal) => outcome.status.signal() == Some(signal as i32),
            None => outcome.status.success(),
        };
        let report = || format!("{}\n{}{}", outcome.status, outcome.stdout, outcome.stderr).into();
        passed.then_some(Completion::Completed).ok_or_else(report)
    }
}

/// The `main` of a test target with `harness = false`.
pub fn main(trials: Vec<Trial>) -> ExitCode {
    if let Ok(name) = env::var(GUEST_VARIABLE) {
        let mut named = trials.into_iter().filter(|trial| trial.name == name);
        let (Some(trial), None) = (named.next(), named.next()) else {
            panic!("there must be exactly one trial named {name}");
        };
        // Stepping through a backtrace would take minutes.
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| guest::unobserved(|| report(panic))));
        (trial.body)();
        return ExitCode::SUCCESS;
    }
    let probe = Machine::intel_skylake().run(Command::new("true"));
    let forbidden = probe.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    let tests = trials.into_iter().map(|trial| {
        let trial = trial.ignored_if(forbidden, "ptrace or seccomp is forbidden here");
        libtest_mimic::Trial::ignorable_test(trial.name.clone(), || trial.run())
    });
    libtest_mimic::run(&Arguments::from_args(), tests.collect()).exit_code()
}
