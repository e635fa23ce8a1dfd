//! The `main` of a test target where the rig cannot run: one ignored test, with the reason.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Trial};

pub fn main(name: &str) -> ExitCode {
    let ignored = || Ok(Completion::ignored_with("the rig needs x86-64 Linux"));
    let trials = vec![Trial::ignorable_test(name, ignored)];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
