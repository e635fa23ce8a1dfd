//! Repeats and budgets on the real kernel, where page faults and stepping have known answers.

#[cfg(has_perf)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(has_perf)]
mod budgets;
#[cfg(has_perf)]
mod runs;
#[cfg(has_perf)]
mod translated;

#[cfg(has_perf)]
fn main() -> std::process::ExitCode {
    support::suite::run(&[runs::TESTS, budgets::TESTS, translated::TESTS])
}

#[cfg(not(has_perf))]
fn main() -> std::process::ExitCode {
    use libtest_mimic::{Arguments, Completion, Trial};
    let ignored = || Ok(Completion::ignored_with("needs perf events"));
    let trials = vec![Trial::ignorable_test("repeats", ignored)];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
