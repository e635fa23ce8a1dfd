//! `pmcount doctor` on the real kernel, as root and as an ordinary user.

#[cfg(has_perf)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(has_perf)]
mod kernel;
#[cfg(has_perf)]
mod report;

#[cfg(has_perf)]
fn main() -> std::process::ExitCode {
    support::suite::run(&[kernel::TESTS])
}

#[cfg(not(has_perf))]
fn main() -> std::process::ExitCode {
    use libtest_mimic::{Arguments, Completion, Trial};
    let ignored = || Ok(Completion::ignored_with("needs perf events"));
    let trials = vec![Trial::ignorable_test("doctor", ignored)];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
