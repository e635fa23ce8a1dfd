//! `pmcount stat` on the real kernel, as root and as an ordinary user.

#[cfg(has_perf)]
#[path = "../cli/common.rs"]
mod common;
#[cfg(has_perf)]
mod counting;
#[cfg(has_perf)]
mod ending;
#[cfg(has_perf)]
mod program;
#[cfg(has_perf)]
mod results;
#[cfg(has_perf)]
mod streams;
#[cfg(has_perf)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(has_perf)]
fn main() -> std::process::ExitCode {
    program::open();
    support::suite::run(&[
        counting::TESTS,
        ending::TESTS,
        results::TESTS,
        streams::TESTS,
    ])
}

#[cfg(not(has_perf))]
fn main() -> std::process::ExitCode {
    use libtest_mimic::{Arguments, Completion, Trial};
    let ignored = || Ok(Completion::ignored_with("needs Linux perf events"));
    let trials = vec![Trial::ignorable_test("stat", ignored)];
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
