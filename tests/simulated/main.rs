//! Tests on the simulated x86 PMU of `tests/sim`.

use std::process::ExitCode;

#[cfg(linux_x86_64)]
#[path = "../support/cargo.rs"]
mod cargo;
#[cfg(linux_x86_64)]
#[path = "../sim/mod.rs"]
mod sim;
#[cfg(linux_x86_64)]
#[path = "../support/mod.rs"]
mod support;

// With `path`, the topics' files sit beside this one.
#[cfg(linux_x86_64)]
#[path = "topics.rs"]
mod topics;

#[cfg(linux_x86_64)]
fn main() -> ExitCode {
    sim::main(topics::trials())
}

#[cfg(not(linux_x86_64))]
fn main() -> ExitCode {
    use libtest_mimic::{Arguments, Completion, Trial};
    let ignored = || Ok(Completion::ignored_with("the rig needs x86-64 Linux"));
    let trials = vec![Trial::ignorable_test("simulated_pmu", ignored)];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
