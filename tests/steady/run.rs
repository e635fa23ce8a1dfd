//! `pmcount run`. Each test has a process of its own, so it may filter its own system calls.

#[cfg(has_perf)]
#[path = "../support/cargo.rs"]
mod cargo;
#[cfg(has_perf)]
#[path = "../cli/common.rs"]
mod common;
#[cfg(has_perf)]
#[path = "../support/mod.rs"]
mod support;

#[cfg(has_perf)]
mod command;
#[cfg(has_perf)]
mod programs;
#[cfg(has_perf)]
mod random;

#[cfg(has_perf)]
fn main() -> std::process::ExitCode {
    let _programs = programs::build();
    support::suite::run(&[command::TESTS, random::TESTS])
}

#[cfg(not(has_perf))]
fn main() {
    println!("ignored: needs Linux");
}
