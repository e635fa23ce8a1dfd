//! Runs a test on the simulated PMU, in a second copy of the test program.

use std::os::unix::process::ExitStatusExt;
use std::panic;
use std::process::ExitCode;

use libtest_mimic::{Completion, Failed};
use simulator::{Machine, guest};

use super::test::{Place, Test, host_trial};

/// A test that passes if `body`, run on `machine`, does not panic. The machine has the deadline.
pub fn trial(
    name: impl Into<String>,
    machine: Machine,
    body: impl FnOnce() + Send + 'static,
) -> Test {
    Test {
        place: Place::Simulator {
            machine: Box::new(machine),
            dies_of: None,
        },
        ..host_trial(name, body)
    }
}

impl Test {
    /// Makes a [`trial`] pass only if this signal ends it.
    pub fn dies_of(mut self, signal: libc::c_int) -> Self {
        let Place::Simulator { dies_of, .. } = &mut self.place else {
            panic!("{} does not run on the simulated PMU", self.name);
        };
        *dies_of = Some(signal);
        self
    }
}

pub(super) fn start(
    test: &Test,
    machine: &Machine,
    dies_of: Option<libc::c_int>,
) -> Result<Completion, Failed> {
    let outcome = machine.run(test.child()?)?;
    let passed = match dies_of {
        Some(signal) => outcome.status.signal() == Some(signal),
        None => outcome.status.success(),
    };
    let report = || format!("{}\n{}{}", outcome.status, outcome.stdout, outcome.stderr).into();
    passed.then_some(Completion::Completed).ok_or_else(report)
}

pub(super) fn run_here(test: &Test) -> ExitCode {
    // Stepping through a backtrace would take minutes.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| guest::unobserved(|| report(panic))));
    (test.body)().unwrap();
    ExitCode::SUCCESS
}
